#include "cuda/runtime/packed_tail.h"
#include "cuda/runtime/staging.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_scan/cuda/kernels.h"
#include "ops/ssd_scan/params.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const SsdScanParams& params) {
  constexpr int64_t kColumns = SsdScanCall::kColumns;
  const SsdScanArgs& args = params.args;
  const int64_t state_size = round_up(params.state_size, 64);
  const int64_t panels_in_head = ceil_div(params.head_size, kColumns);
  const StagedOutput output(plan, args.output, args.x.dtype(), kColumns);
  ssd_scan_kernels.launch(plan, {.x = staged(plan, args.x, kColumns),
                                 .z = staged(plan, args.z, kColumns),
                                 .output = output.view(),
                                 .b = staged(plan, args.b, state_size),
                                 .c = staged(plan, args.c, state_size),
                                 .dt = args.dt,
                                 .d = params.d,
                                 .seq_idx = args.seq_idx,
                                 .a = args.a,
                                 .dt_bias = args.dt_bias,
                                 .cu_seqlens = args.cu_seqlens,
                                 .initial_state = args.initial_state,
                                 .final_state = args.final_state,
                                 .pool = PoolViews(params.pool),
                                 .batch = args.x.shape()[0],
                                 .sequences = params.sequences.count,
                                 .tokens = params.sequences.tokens,
                                 .heads = Divisor(params.heads),
                                 .heads_in_group = Divisor(params.heads / params.groups),
                                 .panels_in_head = Divisor(panels_in_head),
                                 .head_size = static_cast<int>(params.head_size),
                                 .state_size = static_cast<int>(params.state_size),
                                 .dt_min = args.dt_min,
                                 .dt_max = args.dt_max,
                                 .dt_softplus = args.dt_softplus});
  output.finish(plan);
  finish_packed_output(plan, args.cu_seqlens, args.output);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const SsdScanParams& params) {
  const CallShape call_shape{.dtype = params.args.x.dtype(),
                             .sizes = {{{"sequences", params.sequences.count},
                                        {"tokens", params.sequences.tokens},
                                        {"heads", params.heads},
                                        {"head_size", params.head_size},
                                        {"state_size", params.state_size}}},
                             .is_batch_invariant = true};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
