// Where a block's result goes: to the op's outputs, or to a slot from which it is merged.
#pragma once

#include "ops/mla_decode/cuda/attend.cuh"

namespace solkern::cuda::mla {

// Calls store(slot, head) in one thread of the block for each of its heads.
template <class Store>
SOLKERN_DEVICE void for_each_head(const Params& p, int first_head, Store store) {
  SOLKERN_UNROLL
  for (int slot = 0; slot < Heads::kCount; ++slot) {
    const int head = first_head + Heads::row(slot);
    if (warp_in_team() == 0 && lane_column() == 0 && head < p.heads) store(slot, head);
  }
}

SOLKERN_DEVICE void store_lse(const Params& p, const Heads& lse, int64_t item, int first_head) {
  if (p.results.lse.data == nullptr) return;
  for_each_head(p, first_head, [&](int slot, int head) {
    *address_of<float>(p.results.lse, item, head) = p.results.lse_unit * lse[slot];
  });
}

SOLKERN_DEVICE uint16_t* own_output_columns(const Params& p, int64_t item, int first_head) {
  return address_of<uint16_t>(p.results.output, item, first_head) + kOwnLatent * warp_in_team();
}

template <DType kType>
SOLKERN_DEVICE void store_final(const Params& p, const BlockResult& result, int64_t item,
                                int first_head) {
  store_lse(p, result.lse, item, first_head);
  store_rows<kType>(result.output, own_output_columns(p, item, first_head),
                    p.results.output.strides[1], p.heads - first_head);
}

// A head with no weight leaves only its LSE of −inf. A lane's four elements of each 16 columns are
// stored side by side, and the merge puts them in order.
SOLKERN_DEVICE void store_partial(const Params& p, const BlockResult& result, int partial_slot,
                                  int first_head) {
  const auto row_of = [&](int head) { return head * p.partial.slots + partial_slot; };
  for_each_head(p, first_head,
                [&](int slot, int head) { p.partial.lses[row_of(head)] = result.lse[slot]; });
  SOLKERN_UNROLL
  for (int slot = 0; slot < Heads::kCount; ++slot) {
    const int head = first_head + Heads::row(slot);
    if (head >= p.heads || result.lse[slot] == -kInfinity) continue;
    float* to = p.partial.outputs + int64_t{row_of(head)} * kLatentSize +
                kOwnLatent * warp_in_team() + 2 * lane_column();
    SOLKERN_UNROLL
    for (int column = 0; column < kOwnLatent; column += kFragment) {
      const float* left = result.output.pair(slot, column / 8);
      const float* right = result.output.pair(slot, column / 8 + 1);
      *reinterpret_cast<float4*>(to + column) = {left[0], left[1], right[0], right[1]};
    }
  }
}

}  // namespace solkern::cuda::mla
