// The kernels for output = softmax(scale·Q·Kᵀ + mask)·V, which never store the scores.
#pragma once

#include "core/arithmetic.h"
#include "cuda/gemm/operands.h"
#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"

namespace solkern::cuda {

struct AttentionParams {
  // Strips of 8 columns or plain rows, as the kernel reads them. One batch item's keys have the
  // same scale, and so do its values. Keys and values have the same stride.
  Rows q{};
  Rows k{};
  Rows v{};
  Rows output;         // Plain rows, with the values' scale.
  View<2> key_mask{};  // [B, keys]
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

// A KernelEntry that also says how it reads q, k and v. Its name is the keys in its tile, and its
// cost the keys that it pads to, at the pace of mma.sync.
struct AttentionKernel {
  std::string_view name;
  bool (*serves)(const DeviceInfo&, const AttentionParams&);
  double (*cost)(const DeviceInfo&, const AttentionParams&);
  void (*launch)(LaunchPlan&, const AttentionParams&);
  bool reads_plain_rows = false;
};

inline KernelSet<AttentionParams, AttentionKernel> attention_kernels("attention_keys",
                                                                     Bits::may_differ, {"128"});

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;

// The head sizes that the mma.sync kernels are compiled for.
#ifdef SOLKERN_ONLY_HEAD_SIZE  // An exported solution has no other, and little time to compile.
inline constexpr std::array kHeadSizes = {SOLKERN_ONLY_HEAD_SIZE};
#else
inline constexpr std::array kHeadSizes = {24, 40, 64, 80, 128};
#endif

inline const int* least_head_size_for(const AttentionParams& params) {
  return std::lower_bound(kHeadSizes.begin(), kHeadSizes.end(), params.head_size);
}

// Calls `visit.template operator()<type, size>()`, for the least compiled size that holds a head.
template <class Visitor>
void for_type_and_head_size(const AttentionParams& params, Visitor visit) {
  for_16_bit_type(params.dtype, [&]<DType kType>() {
    for_index<kHeadSizes.size()>(
        least_head_size_for(params) - kHeadSizes.begin(),
        [&]<size_t kIndex>() { visit.template operator()<kType, kHeadSizes[kIndex]>(); });
  });
}

}  // namespace solkern::cuda
