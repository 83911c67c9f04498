// How MLA's tokens are shared evenly among threads, whatever the sequences' lengths.
#pragma once

#include <algorithm>

#include "core/arena.h"
#include "core/views.h"
#include "ops/mla_decode/params.h"

namespace solkern::cpu {

// The tokens [begin, end) of one sequence that fall in one part.
struct Segment {
  int64_t item;
  int64_t begin;
  int64_t end;
  bool is_whole;
};

// Sequences lie end to end on a line, each followed by a gap that stands for its fixed costs. Parts
// are stretches of that line.
class MlaPlan {
 public:
  MlaPlan(Arena& arena, int threads, const MlaDecodeParams& params)
      : p_(params),
        threads_(threads),
        starts_(arena.take<int64_t>(params.batch + 1)),
        boundaries_(arena.take<int64_t>(most_parts() + 1)) {}

  // A bound that needs no look at the page table.
  int64_t most_parts() const {
    return parts_for(p_.args.kv_indices.elements() * p_.page_size + p_.batch * kGap);
  }

  void divide() {
    const MlaDecodeArgs& args = p_.args;
    starts_[0] = 0;
    for (int64_t item = 0; item < p_.batch; ++item) {
      const int64_t pages = index_at(args.kv_indptr, item + 1) - index_at(args.kv_indptr, item);
      const int64_t length = args.kv_lens ? index_at(args.kv_lens, item) : pages * p_.page_size;
      starts_[item + 1] = starts_[item] + length + kGap;
    }
    parts_ = parts_for(starts_[p_.batch]);
    place_boundaries();
  }

  int64_t parts() const { return parts_; }

  // The sequences that touch a part are first_item(part) and those after it, while touches().
  int64_t first_item(int64_t part) const {
    const int64_t* next = std::upper_bound(starts_, starts_ + p_.batch + 1, boundary(part));
    const int64_t item = next - starts_ - 1;
    const bool only_gap =
        item < p_.batch && boundary(part) > starts_[item] && boundary(part) >= *next - kGap;
    return only_gap ? item + 1 : item;
  }
  bool touches(int64_t part, int64_t item) const {
    return item < p_.batch && starts_[item] < boundary(part + 1);
  }

  Segment segment(int64_t part, int64_t item) const {
    const int64_t begin = std::max<int64_t>(boundary(part) - starts_[item], 0);
    const int64_t end = std::min(boundary(part + 1) - starts_[item], length(item));
    return {item, begin, end, begin == 0 && end == length(item)};
  }

  // A sequence that starts in `first_part` and ends in a later one. It has `parts` pieces.
  struct Split {
    int64_t item = 0;
    int64_t first_part = 0;
    int64_t parts = 0;
  };
  Split split_starting_in(int64_t part) const {
    const int64_t item =
        std::lower_bound(starts_, starts_ + p_.batch, boundary(part + 1)) - starts_ - 1;
    if (item < 0 || starts_[item] < boundary(part)) return {};
    int64_t end_part = part + 1;
    while (boundary(end_part) < starts_[item] + length(item)) ++end_part;
    return {item, part, end_part - part > 1 ? end_part - part : 0};
  }

 private:
  static constexpr int64_t kGap = 16;
  static constexpr int64_t kSplitCost = 24;  // Like the gap, in tokens.
  // A thread must earn its waking and the merge. More parts than threads even out a slow core.
  static constexpr int64_t kLeastForThread = 48;
  static constexpr int64_t kLeastForExtraPart = 768;
  static constexpr int64_t kMostPartsForThread = 6;

  int64_t parts_for(int64_t line) const {
    if (threads_ == 1) return 1;
    const int64_t rounds = std::min(line / kLeastForExtraPart / threads_, kMostPartsForThread);
    return rounds > 0 ? rounds * threads_
                      : std::clamp<int64_t>(line / kLeastForThread, 1, threads_);
  }

  // A thread's parts shrink, so that the last ones, which others may wait for, are short.
  void place_boundaries() {
    const int64_t line = starts_[p_.batch];
    const int64_t rounds = ceil_div(parts_, threads_);
    const auto weight = [&](int64_t part) { return rounds - part % rounds; };
    const int64_t total = parts_ * (rounds + 1) / 2;
    const int64_t slack = rounds > 1 ? std::max(line / total / 2, kSplitCost) : kSplitCost;
    boundaries_[0] = 0;
    for (int64_t part = 0, done = 0; part < parts_; ++part) {
      done += weight(part);
      boundaries_[part + 1] = std::max(boundaries_[part], start_near(line * done / total, slack));
    }
  }

  // Moves a boundary to the start of a sequence if one is close, which saves a merge.
  int64_t start_near(int64_t position, int64_t slack) const {
    const int64_t* next = std::lower_bound(starts_, starts_ + p_.batch, position);
    const bool is_next_nearer = next == starts_ || *next - position <= position - next[-1];
    const int64_t nearest = is_next_nearer ? *next : next[-1];
    return std::abs(nearest - position) <= slack ? nearest : position;
  }

  int64_t length(int64_t item) const { return starts_[item + 1] - starts_[item] - kGap; }
  int64_t boundary(int64_t part) const { return boundaries_[part]; }

  const MlaDecodeParams& p_;
  int64_t threads_;
  int64_t* starts_;
  int64_t* boundaries_;
  int64_t parts_ = 0;
};

}  // namespace solkern::cpu
