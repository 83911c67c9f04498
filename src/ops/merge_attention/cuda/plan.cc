#include <bit>

#include "cuda/runtime/launch_plan.h"
#include "ops/merge_attention/cuda/kernel.h"
#include "ops/merge_attention/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {

template <>
size_t run_on_cuda(const Call& call, const MergeAttentionArgs& params) {
  const Extents& shape = params.outputs.shape();
  const cuda::CallShape call_shape{.dtype = params.outputs.dtype(),
                                   .sizes = {{{"parts", shape[0]}, {"rows", shape[1] * shape[2]}}}};
  return cuda::LaunchPlan::run(call, call_shape, [&](cuda::LaunchPlan& plan) {
    plan.launch(
        cuda::merge_attention_kernel(params.outputs.dtype(), shape[3]), shape[1] * shape[2],
        {.outputs = params.outputs,
         .lses = params.lses,
         .output = params.output,
         .lse = params.lse,
         .parts = shape[0],
         .heads = cuda::Divisor(shape[2]),
         .columns = shape[3],
         .bits = params.lse_base == LseBase::two ? 1 : cuda::kLog2E,
         .weight_scale = 1 / static_cast<float>(std::bit_ceil(static_cast<uint64_t>(shape[0])))});
  });
}

}  // namespace solkern
