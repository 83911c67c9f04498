// Where a result goes: to the op's outputs, or to a slot from which it is merged.
#pragma once

#include "cuda/tile/elements.cuh"
#include "cuda/tile/store.cuh"
#include "ops/mla_decode/cuda/kernels.h"

namespace solkern::cuda::mla {

using Heads = RowValues<kHeads>;

// Some columns of the normalised output of 16 heads, and the heads' LSEs in base 2.
template <int kColumns>
struct WarpResult {
  Accumulator<kHeads, kColumns> output;
  Heads lse;
  int first_column;
  bool writes_lse;  // In one of the results for these heads.
};

// Calls store(slot, head) for each head, in one thread of a warp that `writes`.
template <class Store>
SOLKERN_DEVICE void for_each_head(const Params& p, int first_head, bool writes, Store store) {
  SOLKERN_UNROLL
  for (int slot = 0; slot < Heads::kCount; ++slot) {
    const int head = first_head + Heads::row(slot);
    if (writes && lane_column() == 0 && head < p.heads) store(slot, head);
  }
}

template <DType kType, int kColumns>
SOLKERN_DEVICE void store_final(const Params& p, const WarpResult<kColumns>& result, int64_t item,
                                int first_head) {
  const Results& to = p.results;
  if (to.lse.data != nullptr) {
    for_each_head(p, first_head, result.writes_lse, [&](int slot, int head) {
      *address_of<float>(to.lse, item, head) = to.lse_unit * result.lse[slot];
    });
  }
  uint16_t* rows = address_of<uint16_t>(to.output, item, first_head) + result.first_column;
  if constexpr (kColumns == kFragment) {
    store_rows(narrow<kType>(result.output), rows, to.output.strides[1], p.heads - first_head);
  } else {
    store_rows<kType>(result.output, rows, to.output.strides[1], p.heads - first_head);
  }
}

// A head with no weight leaves only its LSE of −inf. A lane's four elements of each 16 columns are
// stored side by side, and the merge puts them in order.
template <int kColumns>
SOLKERN_DEVICE void store_partial(const Params& p, const WarpResult<kColumns>& result,
                                  int partial_slot, int first_head) {
  const auto row_of = [&](int head) { return head * p.partial.slots + partial_slot; };
  for_each_head(p, first_head, result.writes_lse,
                [&](int slot, int head) { p.partial.lses[row_of(head)] = result.lse[slot]; });
  SOLKERN_UNROLL
  for (int slot = 0; slot < Heads::kCount; ++slot) {
    const int head = first_head + Heads::row(slot);
    if (head >= p.heads || result.lse[slot] == -kInfinity) continue;
    float* to = p.partial.outputs + int64_t{row_of(head)} * kLatentSize + result.first_column +
                2 * lane_column();
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kFragment) {
      const float* left = result.output.pair(slot, column / 8);
      const float* right = result.output.pair(slot, column / 8 + 1);
      *reinterpret_cast<float4*>(to + column) = {left[0], left[1], right[0], right[1]};
    }
  }
}

// The piece of a sequence that a result is for.
struct Destination {
  static constexpr int kWhole = -1;

  template <DType kType, int kColumns>
  SOLKERN_DEVICE void store(const Params& p, const WarpResult<kColumns>& result,
                            int first_head) const {
    if (slot == kWhole) {
      store_final<kType>(p, result, item, first_head);
    } else {
      store_partial(p, result, slot, first_head);
    }
  }

  int item;
  int slot;  // For the partial result, or kWhole if the piece is the whole sequence.
};

}  // namespace solkern::cuda::mla
