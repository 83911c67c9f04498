// The kernels for output = softmax(scale·Q·Kᵀ + mask)·V, which never store the scores.
#pragma once

#include "core/arithmetic.h"
#include "cuda/gemm/operands.h"
#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"

namespace solkern::cuda {

struct AttentionParams {
  // As a Projection writes them: strips of 8 columns. One batch item's keys have the same scale,
  // and so do its values. Keys and values have the same stride.
  Rows q;
  Rows k;
  Rows v;
  Rows output;       // Plain rows, with the values' scale.
  View<2> key_mask;  // [B, keys]
  DType dtype;
  int64_t batch;
  int queries;  // In each batch item.
  int keys;
  Divisor heads;
  int head_size;  // A multiple of 8.
  float scale;    // To logits in base 2.

  // Each kernel's launch fills in those that it uses.
  Divisor blocks_in_head{};
  int queries_in_block = 0;
  void* carries = nullptr;  // For each warp, the sums over its earlier segments of keys.
};

// A kernel's name is the keys in its tile, and its cost the keys that it pads to.
inline KernelSet<AttentionParams> attention_kernels("attention_keys");

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;

// Calls `visit.template operator()<type, size>()`, for the least compiled size that holds a head.
template <class Visitor>
void for_type_and_head_size(const AttentionParams& params, Visitor visit) {
  static constexpr std::array kSizes = {24, 40, 64, 80, 128};
  const auto* const size = std::lower_bound(kSizes.begin(), kSizes.end(), params.head_size);
  for_16_bit_type(params.dtype, [&]<DType kType>() {
    for_index<kSizes.size()>(size - kSizes.begin(), [&]<size_t kIndex>() {
      visit.template operator()<kType, kSizes[kIndex]>();
    });
  });
}

}  // namespace solkern::cuda
