// The scales of one batch item's float16 operands in a float32 block. For 16-bit tensors all are 1.
#pragma once

#include "cuda/attention/kernels.h"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// For a warp that has kRows queries at a time, from `first` on and before `end`.
template <int kRows>
class ItemScales {
  using Queries = RowValues<kRows>;

 public:
  SOLKERN_DEVICE ItemScales(const AttentionParams& p, int item)
      : p_(p), item_(item), of_keys_(load_common(p.k)), of_values_(load_common(p.v)) {}

  SOLKERN_DEVICE Queries load_of_queries(int first, int end) const {
    const int rows = p_.q.scales != nullptr ? end - first - lane_row() : 0;
    const float* scales = p_.q.scales + (item_ * p_.queries + first + lane_row());
    return Queries::make([&](int slot) { return 8 * slot < rows ? scales[8 * slot] : 1; });
  }

  // From scores to logits. They are kept above 0, which would make NaN of an absent key's −inf.
  SOLKERN_DEVICE Queries of_logits(const Queries& of_queries) const {
    return Queries::make([&](int slot) {
      return fmaxf(p_.scale * of_keys_ * of_queries[slot], std::numeric_limits<float>::min());
    });
  }

  // One head does this for all.
  SOLKERN_DEVICE void store_of_output(int first, int end) const {
    if (p_.output.scales != nullptr && lane_index() < min(end - first, kRows)) {
      p_.output.scales[item_ * p_.queries + first + lane_index()] = of_values_;
    }
  }

 private:
  // The same for all of the item's rows.
  SOLKERN_DEVICE float load_common(const Rows& rows) const {
    return p_.keys > 0 && rows.scales != nullptr ? rows.scales[item_ * p_.keys] : 1;
  }

  const AttentionParams& p_;
  int item_;
  float of_keys_;
  float of_values_;
};

}  // namespace solkern::cuda
