// How MLA's tokens are divided into parts of equal work, whatever the sequences' lengths.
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
// are equal stretches of that line.
class MlaPlan {
 public:
  MlaPlan(Arena& arena, int threads, const MlaDecodeParams& params)
      : p_(params), threads_(threads), starts_(arena.take<int64_t>(params.batch + 1)) {}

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
  // A thread must earn its waking and the merge. More parts than threads even out a slow core.
  static constexpr int64_t kLeastForThread = 48;
  static constexpr int64_t kLeastForExtraPart = 1024;
  static constexpr int64_t kMostPartsForThread = 6;

  int64_t parts_for(int64_t line) const {
    if (threads_ == 1) return 1;
    const int64_t rounds = std::min(line / kLeastForExtraPart / threads_, kMostPartsForThread);
    return rounds > 0 ? rounds * threads_
                      : std::clamp<int64_t>(line / kLeastForThread, 1, threads_);
  }
  int64_t length(int64_t item) const { return starts_[item + 1] - starts_[item] - kGap; }
  int64_t boundary(int64_t part) const { return starts_[p_.batch] * part / parts_; }

  const MlaDecodeParams& p_;
  int64_t threads_;
  int64_t* starts_;
  int64_t parts_ = 0;
};

}  // namespace solkern::cpu
