#include "cuda/runtime/launch_plan.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_step/cuda/kernels.h"
#include "ops/ssd_step/params.h"

namespace solkern {

template <>
size_t run_on_cuda(const Call& call, const SsdStepParams& params) {
  const SsdStepArgs& args = params.args;
  const int64_t blocks_in_head = ceil_div(params.head_size, cuda::SsdStepCall::kRowsInBlock);
  const cuda::CallShape call_shape{.dtype = args.state.dtype(),
                                   .sizes = {{{"batch", params.batch},
                                              {"tokens", params.tokens},
                                              {"heads", params.heads},
                                              {"head_size", params.head_size},
                                              {"state_size", params.state_size}}},
                                   .is_batch_invariant = true};
  return cuda::LaunchPlan::run(call, call_shape, [&](cuda::LaunchPlan& plan) {
    cuda::ssd_step_kernels.launch(plan,
                                  {.x = params.x,
                                   .dt = params.dt,
                                   .b = params.b,
                                   .c = params.c,
                                   .z = params.z,
                                   .output = params.output,
                                   .a = args.a,
                                   .d = args.d,
                                   .dt_bias = args.dt_bias,
                                   .state = args.state,
                                   .pool = cuda::PoolViews(params.pool),
                                   .blocks = params.batch * params.heads * blocks_in_head,
                                   .tokens = static_cast<int>(params.tokens),
                                   .heads = cuda::Divisor(params.heads),
                                   .heads_in_group = cuda::Divisor(params.heads / params.groups),
                                   .blocks_in_head = cuda::Divisor(blocks_in_head),
                                   .head_size = static_cast<int>(params.head_size),
                                   .state_size = static_cast<int>(params.state_size),
                                   .dt_softplus = args.dt_softplus});
  });
}

}  // namespace solkern
