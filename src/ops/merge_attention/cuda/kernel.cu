// output = Σ outputs·2^(bits·(lses − lse)) over the parts, in their order.
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/elements.cuh"
#include "ops/merge_attention/cuda/kernel.h"

namespace solkern::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    merge_attention(const __grid_constant__ MergeKernelParams p) {
  follow_earlier_launch();
  const int64_t item = blockIdx.x / p.heads;
  const int64_t head = blockIdx.x % p.heads;
  const auto lse_of = [&](int64_t part) { return *address_of<float>(p.lses, part, item, head); };
  float largest = kLowest;
  for (int64_t part = 0; part < p.parts; ++part) largest = fmaxf(largest, lse_of(part));
  const auto weight_of = [&](int64_t part) { return exp2((lse_of(part) - largest) * p.bits); };
  float total = 0;
  for (int64_t part = 0; part < p.parts; ++part) total += weight_of(part);

  for (int64_t column = thread_index(); column < p.columns; column += kThreads) {
    float sum = 0;
    for (int64_t part = 0; part < p.parts; ++part) {
      if (lse_of(part) == -kInfinity) continue;
      sum += weight_of(part) * reciprocal(total) * load_float(p.outputs, part, item, head, column);
    }
    store_float(sum, p.output, item, head, column);
  }
  if (thread_index() == 0 && p.lse.data != nullptr) {
    *address_of<float>(p.lse, item, head) = largest + log2(total) * reciprocal(p.bits);
  }
}

}  // namespace

Kernel<MergeKernelParams> merge_attention_kernel() { return {merge_attention, kThreads}; }

}  // namespace solkern::cuda
