// Every block checks all the boundaries, which are few, and then fills its share of the tokens.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/runtime/packed_tail.h"
#include "cuda/tile/elements.cuh"

namespace solkern::cuda {
namespace {

constexpr int kThreads = 256;

struct Params {
  View<1> cu_seqlens;
  View<4> output;
  int64_t sequences;
  int64_t tokens;
  int64_t rows;
  int64_t columns;
};

__global__ void __launch_bounds__(kThreads, 2) fill_packed_tail(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const int64_t end = load_index(p.cu_seqlens, p.sequences);
  bool is_bad = load_index(p.cu_seqlens, 0) != 0 || end > p.tokens;
  for (int64_t n = lane_index(); n < p.sequences; n += kWarpSize) {
    is_bad |= load_index(p.cu_seqlens, n) > load_index(p.cu_seqlens, n + 1);
  }
  is_bad = __any_sync(kAllLanes, is_bad) != 0;
  for (int64_t token = (is_bad ? 0 : end) + blockIdx.x; token < p.tokens; token += gridDim.x) {
#pragma unroll 1
    for (int64_t i = thread_index(); i < p.rows * p.columns; i += kThreads) {
      store_float(is_bad ? kNaN : 0, p.output, 0, token, i / p.columns, i % p.columns);
    }
  }
}

}  // namespace

void finish_packed_output(const LaunchPlan& plan, const Tensor& cu_seqlens, const Tensor& output) {
  if (!cu_seqlens) return;
  plan.launch(Kernel<Params>{fill_packed_tail, kThreads},
              std::min<int64_t>(output.shape()[1], plan.device().multiprocessors),
              {cu_seqlens, output, cu_seqlens.elements() - 1, output.shape()[1], output.shape()[2],
               output.shape()[3]});
}

}  // namespace solkern::cuda
