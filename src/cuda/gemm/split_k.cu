#include "cuda/gemm/split_k.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace solkern::cuda {
namespace {

constexpr int kThreads = 128;

__global__ void __launch_bounds__(kThreads) join(const __grid_constant__ SplitSums p) {
  follow_earlier_launch();
  constexpr unsigned kElements = kThreads * Residual::kRun;
  const unsigned begin = blockIdx.x * kElements;
  join_splits<kThreads, 1>(p, begin, min(begin + kElements, p.rows * p.outputs));
}

}  // namespace

Kernel<SplitSums> join_splits_kernel() { return {join, kThreads}; }

}  // namespace solkern::cuda
