// How MLA's tokens are shared evenly among threads, whatever the sequences' lengths.
#pragma once

#include <algorithm>

#include "core/arena.h"
#include "core/views.h"
#include "ops/mla_decode/params.h"

namespace solkern::cpu {

// The tokens [begin, end) of one sequence that fall in one split.
struct Segment {
  int64_t item;
  int64_t begin;
  int64_t end;
  bool is_whole;
};

// Work is counted in tokens. The sequences are laid end to end, each followed by kSequenceCost more
// for what it costs whatever its length, and each split is one range of that total.
class MlaPlan {
 public:
  MlaPlan(Arena& arena, int threads, const MlaDecodeParams& params)
      : p_(params),
        threads_(threads),
        starts_(arena.take<int64_t>(params.batch + 1)),
        boundaries_(arena.take<int64_t>(max_splits() + 1)) {}

  // An upper bound that does not read the page table.
  int64_t max_splits() const {
    return splits_for(p_.args.kv_indices.elements() * p_.page_size + p_.batch * kSequenceCost);
  }

  void divide() {
    starts_[0] = 0;
    for (int64_t item = 0; item < p_.batch; ++item)
      starts_[item + 1] = starts_[item] + p_.length_of(item) + kSequenceCost;
    splits_ = splits_for(starts_[p_.batch]);
    place_boundaries();
  }

  int64_t splits() const { return splits_; }

  // A split's sequences start at first_item(split), and go on while touches(split, item) holds.
  int64_t first_item(int64_t split) const {
    const int64_t* next = std::upper_bound(starts_, starts_ + p_.batch + 1, boundary(split));
    const int64_t item = next - starts_ - 1;
    const bool is_past_its_tokens = item < p_.batch && boundary(split) > starts_[item] &&
                                    boundary(split) >= *next - kSequenceCost;
    return is_past_its_tokens ? item + 1 : item;
  }
  bool touches(int64_t split, int64_t item) const {
    return item < p_.batch && starts_[item] < boundary(split + 1);
  }

  Segment segment(int64_t split, int64_t item) const {
    const int64_t begin = std::max<int64_t>(boundary(split) - starts_[item], 0);
    const int64_t end = std::min(boundary(split + 1) - starts_[item], length(item));
    return {item, begin, end, begin == 0 && end == length(item)};
  }

  // A sequence that starts in `first_split` and lies in `splits` of them. That is 0 if there is
  // none.
  struct SplitSequence {
    int64_t item = 0;
    int64_t first_split = 0;
    int64_t splits = 0;
  };
  SplitSequence split_sequence_starting_in(int64_t split) const {
    const int64_t item =
        std::lower_bound(starts_, starts_ + p_.batch, boundary(split + 1)) - starts_ - 1;
    if (item < 0 || starts_[item] < boundary(split)) return {};
    int64_t end_split = split + 1;
    while (boundary(end_split) < starts_[item] + length(item)) ++end_split;
    return {item, split, end_split - split > 1 ? end_split - split : 0};
  }

 private:
  static constexpr int64_t kSequenceCost = 16;
  static constexpr int64_t kSplitCost = 24;  // Of a merge.
  // Less work than this would not repay waking a thread and merging its result.
  static constexpr int64_t kMinForThread = 48;
  // Large batches get more splits than threads, so that others can take over from a slow core.
  static constexpr int64_t kMinForExtraSplit = 768;
  static constexpr int64_t kMaxSplitsForThread = 6;

  int64_t splits_for(int64_t work) const {
    if (threads_ == 1) return 1;
    const int64_t rounds = std::min(work / kMinForExtraSplit / threads_, kMaxSplitsForThread);
    return rounds > 0 ? rounds * threads_ : std::clamp<int64_t>(work / kMinForThread, 1, threads_);
  }

  // A thread's splits shrink, so that the last ones, which others may wait for, are short.
  void place_boundaries() {
    const int64_t work = starts_[p_.batch];
    const int64_t rounds = ceil_div(splits_, threads_);
    const auto weight = [&](int64_t split) { return rounds - split % rounds; };
    const int64_t total = splits_ * (rounds + 1) / 2;
    const int64_t slack = rounds > 1 ? std::max(work / total / 2, kSplitCost) : kSplitCost;
    boundaries_[0] = 0;
    for (int64_t split = 0, done = 0; split < splits_; ++split) {
      done += weight(split);
      boundaries_[split + 1] = std::max(boundaries_[split], start_near(work * done / total, slack));
    }
  }

  // Moves a boundary to the start of a sequence if one is close, which saves a merge.
  int64_t start_near(int64_t position, int64_t slack) const {
    const int64_t* next = std::lower_bound(starts_, starts_ + p_.batch, position);
    const bool is_next_nearer = next == starts_ || *next - position <= position - next[-1];
    const int64_t nearest = is_next_nearer ? *next : next[-1];
    return std::abs(nearest - position) <= slack ? nearest : position;
  }

  int64_t length(int64_t item) const { return starts_[item + 1] - starts_[item] - kSequenceCost; }
  int64_t boundary(int64_t split) const { return boundaries_[split]; }

  const MlaDecodeParams& p_;
  int64_t threads_;
  int64_t* starts_;
  int64_t* boundaries_;
  int64_t splits_ = 0;
};

}  // namespace solkern::cpu
