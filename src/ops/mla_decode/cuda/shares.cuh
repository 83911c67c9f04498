// How the sequences are divided among parts. Each block works it out from the page table.
//
// A sequence is one unit of work to start, and then one for each tile of its tokens. The units of
// all sequences are cut into equal shares.
#pragma once

#include "cuda/tile/elements.cuh"
#include "ops/mla_decode/cuda/kernel.h"

namespace solkern::cuda {

struct Sequence {
  // An entry that makes no sense gives a sequence of no tokens that is not valid.
  static SOLKERN_DEVICE Sequence read(const MlaKernelParams& p, int64_t item) {
    constexpr int64_t kMostTokens = INT32_MAX - 1024;  // Leaves room to count past the end.
    const int64_t begin = load_index(p.kv_indptr, item);
    const int64_t end = load_index(p.kv_indptr, item + 1);
    const int64_t given = p.kv_lens.data != nullptr ? load_index(p.kv_lens, item) : 0;
    if (begin < 0 || end < begin || end > p.table_size) return {};
    const int64_t room = (end - begin) * p.page_size;
    const int64_t tokens = p.kv_lens.data != nullptr ? given : room;
    if (tokens < 0 || tokens > min(room, kMostTokens)) return {};
    return {static_cast<int>(begin), static_cast<int>(tokens), true};
  }

  int first_entry;  // In kv_indices.
  int tokens;
  bool is_valid;
};

// The tiles of one sequence that fall to a part.
struct Piece {
  int64_t item;
  Sequence sequence;
  int first_tile;
  int end_tile;
  MlaKernelParams::Span span;
};

SOLKERN_DEVICE int partial_slot(MlaKernelParams::Span span, int part) {
  return 2 * part + (part == span.first_part ? 1 : 0);
}

template <int kTokens>
class Share {
 public:
  SOLKERN_DEVICE Share(const MlaKernelParams& p, int part) : p_(p), part_(part) {
    int64_t total = 0;
#pragma unroll 4
    for (int64_t item = lane_index(); item < p.batch; item += kWarpSize) total += units_of(item);
    total = sum_over_lanes(total);
    size_ = (total + p.parts - 1) / p.parts;
    begin_ = part * size_;
    end_ = min(begin_ + size_, total);
    if (begin_ < end_) find_first_sequence();
  }

  template <class Visitor>
  SOLKERN_DEVICE void for_each_piece(Visitor visit) {
    for (; begin_ < end_ && start_ < end_; ++item_) {
      const Sequence sequence = Sequence::read(p_, item_);
      const int tiles = tiles_of(sequence);
      const int64_t first_unit = start_ + (tiles > 0 ? 1 : 0);
      const auto first_part = static_cast<int>(first_unit / size_);
      const auto last_part = static_cast<int>((start_ + tiles) / size_);
      if (part_ >= first_part) {
        visit(Piece{item_,
                    sequence,
                    static_cast<int>(max(begin_ - first_unit, int64_t{0})),
                    static_cast<int>(min(end_ - first_unit, int64_t{tiles})),
                    {first_part, last_part - first_part + 1}});
      }
      start_ += 1 + tiles;
    }
  }

 private:
  static SOLKERN_DEVICE int tiles_of(const Sequence& sequence) {
    return (sequence.tokens + kTokens - 1) / kTokens;
  }

  SOLKERN_DEVICE int64_t units_of(int64_t item) const {
    return 1 + tiles_of(Sequence::read(p_, item));
  }

  // The lanes look at 32 sequences at a time.
  SOLKERN_DEVICE void find_first_sequence() {
    for (int passed = kWarpSize; passed == kWarpSize; item_ += passed) {
      const int64_t own = item_ + lane_index();
      const int64_t end = start_ + running_sum_over_lanes(own < p_.batch ? units_of(own) : 0);
      passed = __popc(__ballot_sync(kAllLanes, end <= begin_));
      if (passed > 0) start_ = __shfl_sync(kAllLanes, end, passed - 1);
    }
  }

  const MlaKernelParams& p_;
  int part_;
  int64_t size_, begin_, end_;  // In units.
  int64_t item_ = 0;
  int64_t start_ = 0;  // The first unit of item_.
};

}  // namespace solkern::cuda
