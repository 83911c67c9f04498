// The last launch of a call whose float32 tensors were converted. A block joins the splits of a few
// rows, checks those rows, and computes again in float32 any that underflow may have spoilt.
#include "cuda/gemm/feed_forward_guard.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/linear/cuda/guard.h"

namespace solkern::cuda {
namespace {

SOLKERN_DEVICE void compute_layer(const FeedForwardGuard& p, float32::RowSet rows) {
#pragma unroll 1
  for (int output = thread_index(); output < p.down.float32.outputs; output += float32::kThreads) {
    const auto values = float32::output_of(p.down.float32, output, p.x, rows);
    SOLKERN_UNROLL
    for (int i = 0; i < float32::kRows; ++i) {
      if (rows.has(i)) float32::row_of(p.output, rows.first + i)[output] = values[i];
    }
  }
}

// No element of a row is larger than its norm, so the norm serves as the bound of the layer's
// inputs.
__global__ void __launch_bounds__(float32::kThreads, 2)
    guard_linear(const __grid_constant__ FeedForwardGuard p) {
  follow_earlier_launch();
  join_own_rows(p);
  float32::for_each_set(first_own_row(p), find_untrusted_rows(p, [](float norm) { return norm; }),
                        [&](float32::RowSet rows) { compute_layer(p, rows); });
}

}  // namespace

Kernel<FeedForwardGuard> linear_guard_kernel() { return {guard_linear, float32::kThreads}; }

}  // namespace solkern::cuda
