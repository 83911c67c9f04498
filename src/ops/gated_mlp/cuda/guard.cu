// The last launch of a float32 call. A block joins the splits of a few rows, checks those rows, and
// computes again in float32 any that underflow may have spoilt. Usually there is none.
#include "cuda/gemm/feed_forward_guard.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/gated_mlp/cuda/guard.h"

namespace solkern::cuda {
namespace {

__global__ void __launch_bounds__(float32::kThreads, 2)
    guard_mlp(const __grid_constant__ FeedForwardGuard p) {
  follow_earlier_launch();
  __shared__ float32::Chunk hidden;
  join_own_rows(p);
  float32::for_each_set(first_own_row(p), find_untrusted_rows(p),
                        [&](float32::RowSet rows) { compute_feed_forward(p, rows, hidden); });
}

}  // namespace

Kernel<FeedForwardGuard> mlp_guard_kernel() { return {guard_mlp, float32::kThreads}; }

}  // namespace solkern::cuda
