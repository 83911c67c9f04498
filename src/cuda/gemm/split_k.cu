#include "cuda/gemm/epilogues.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace solkern::cuda {
namespace {

constexpr int kThreads = 128;

template <DType kType>
__global__ void __launch_bounds__(kThreads)
    join_splits(const __grid_constant__ JoinSplitsParams p) {
  follow_earlier_launch();
  constexpr int kRun = Residual::kRun;
  const unsigned size = p.gemm.rows * p.gemm.outputs;  // Only small outputs are split.
  const unsigned own = (blockIdx.x * kThreads + threadIdx.x) * kRun;
  if (own >= size) return;
  const EpilogueSteps<Residual, kType> epilogue{p.gemm.x, p.gemm.epilogue, 0};
  const auto row = epilogue.row(own / p.gemm.outputs);
  const auto columns = epilogue.columns(own % p.gemm.outputs);
  const auto input = epilogue.input(row, columns.first);
  Run<kRun> sums[] = {Run<kRun>::all(0)};
#pragma unroll 4
  for (int split = 0; split < p.splits; ++split) {
    sums[0] = map([](float a, float b) { return a + b; }, sums[0],
                  Run<kRun>::load(p.sums, DType::float32, split * size + own));
  }
  epilogue.finish(row, columns, input, sums);
}

}  // namespace

Kernel<JoinSplitsParams> join_splits_kernel(DType dtype) {
  return for_16_bit_type(dtype, []<DType kType>() {
    return Kernel<JoinSplitsParams>{join_splits<kType>, kThreads};
  });
}

}  // namespace solkern::cuda
