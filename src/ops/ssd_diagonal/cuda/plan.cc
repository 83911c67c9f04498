#include "cuda/runtime/staging.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_diagonal/cuda/kernels.h"
#include "ops/ssd_diagonal/params.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const SsdDiagonalParams& params) {
  constexpr int64_t kPanel = SsdDiagonalCall::kPanel;
  const SsdDiagonalArgs& args = params.args;
  const StagedOutput output(plan, args.output, kPanel);
  ssd_diagonal_kernels.launch(
      plan, {.x = staged(plan, args.x, kPanel),
             .a = args.a,
             .b = staged(plan, args.b, kPanel),
             .c = staged(plan, args.c, kPanel),
             .output = output.view(),
             .batch = params.batch,
             .chunks = params.chunks,
             .groups = params.groups,
             .length = static_cast<int>(params.length),
             .heads_in_group = static_cast<int>(params.heads / params.groups),
             .panels_in_head = static_cast<int>(ceil_div(params.head_size, kPanel)),
             .state_panels = static_cast<int>(ceil_div(params.state_size, kPanel))});
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const SsdDiagonalParams& params) {
  const CallShape call_shape{.dtype = params.args.x.dtype(),
                             .sizes = {{{"chunks", params.batch * params.chunks},
                                        {"length", params.length},
                                        {"heads", params.heads},
                                        {"groups", params.groups},
                                        {"head_size", params.head_size},
                                        {"state_size", params.state_size}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
