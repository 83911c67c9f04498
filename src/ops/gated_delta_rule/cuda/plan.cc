#include "cuda/runtime/packed_tail.h"
#include "cuda/runtime/staging.h"
#include "ops/gated_delta_rule/cuda/kernels.h"
#include "ops/gated_delta_rule/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

DeltaKernelParams unstaged_params(const GatedDeltaRuleParams& params) {
  const GatedDeltaRuleArgs& args = params.args;
  const auto key_heads = static_cast<unsigned>(params.key_heads);
  const auto value_heads = static_cast<unsigned>(params.value_heads);
  const auto transposed = [](const Tensor& state) {
    return state ? state.transposed(2, 3) : state;
  };
  return {
      .q = args.q,
      .k = args.k,
      .v = args.v,
      .g = args.g,
      .beta = args.beta,
      .a_log = args.a_log,
      .dt_bias = args.dt_bias,
      .cu_seqlens = args.cu_seqlens,
      .output = args.output,
      .initial_state = transposed(args.initial_state),
      .final_state = transposed(args.final_state),
      .pool = PoolViews(params.pool),
      .sequences = params.sequences.count,
      .tokens = params.sequences.tokens,
      .chunks_in_sequence = static_cast<unsigned>(ceil_div(params.sequences.tokens, kDeltaChunk)),
      .key_heads = key_heads,
      .value_heads = value_heads,
      .key_size = static_cast<int>(params.key_size),
      .value_size = static_cast<int>(params.value_size),
      .scale = params.scale,
      .beta_limit = params.beta_limit,
      .l2_norm = args.l2_norm,
      .variant = {args.variant, key_heads, value_heads}};
}

void launch(LaunchPlan& plan, const GatedDeltaRuleParams& params) {
  DeltaKernelParams p = unstaged_params(params);
  const DeltaKernelEntry& kernel = delta_kernels.choose(plan, p);

  const GatedDeltaRuleArgs& args = params.args;
  const StagedOutput output(plan, args.output, args.q.dtype(), kernel.columns);
  p.q = staged(plan, args.q, p.padded_key_size());
  p.k = staged(plan, args.k, p.padded_key_size());
  p.v = staged(plan, args.v, kernel.columns);
  p.output = output.view();
  p.column_groups = static_cast<unsigned>(ceil_div(p.value_size, kernel.columns));
  if (p.sequences > 0) kernel.launch(plan, p);
  output.finish(plan);
  finish_packed_output(plan, args.cu_seqlens, args.output);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const GatedDeltaRuleParams& params) {
  const CallShape call_shape{.dtype = params.args.q.dtype(),
                             .sizes = {{{"sequences", params.sequences.count},
                                        {"tokens", params.sequences.tokens},
                                        {"key_heads", params.key_heads},
                                        {"value_heads", params.value_heads},
                                        {"key_size", params.key_size},
                                        {"value_size", params.value_size}}},
                             .is_batch_invariant = true};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
