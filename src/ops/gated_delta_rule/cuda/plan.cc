#include "core/arithmetic.h"
#include "cuda/runtime/packed_tail.h"
#include "cuda/runtime/staging.h"
#include "ops/gated_delta_rule/cuda/scan_plan.h"
#include "ops/gated_delta_rule/cuda/split.h"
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

const KernelRegistration kMma(
    delta_families, {.name = "mma",
                     .columns = 0,
                     .serves = [](const DeviceInfo&, const DeltaKernelParams&) { return true; },
                     .cost = [](const DeviceInfo&, const DeltaKernelParams&) { return 1.0; },
                     .launch = nullptr});

const DeltaKernelEntry& choose_kernel(const LaunchPlan& plan, const DeltaKernelParams& p) {
  const DeltaKernelEntry& family = delta_families.choose(plan, p);
  return family.launch != nullptr ? family : delta_kernels.choose(plan, p);
}

// A layout that the kernel cannot read is copied, since another kernel would give other bits.
Tensor staged_for(const DeltaKernelEntry& kernel, LaunchPlan& plan, const Tensor& tensor,
                  int64_t multiple) {
  bool rises = true;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    rises = rises && (tensor.shape()[axis] <= 1 || tensor.strides()[axis] > 0);
  if (rises || !kernel.needs_rising_strides) return staged(plan, tensor, multiple);
  const MutableTensor own = plan.take(tensor.dtype(), padded_shape(tensor, multiple));
  copy(plan, tensor, own);
  return own;
}

void launch(LaunchPlan& plan, const GatedDeltaRuleParams& params) {
  DeltaKernelParams p = unstaged_params(params);
  p.segmentation = has_tokens_to_scan(plan.device(), p)
                       ? choose_delta_segments(plan, p)
                       : Segmentation({}, p.sequences, p.tokens, false);
  const DeltaKernelEntry& kernel = choose_kernel(plan, p);

  const GatedDeltaRuleArgs& args = params.args;
  const StagedOutput output(plan, args.output, args.q.dtype(), kernel.columns);
  p.q = staged_for(kernel, plan, args.q, p.padded_key_size());
  p.k = staged_for(kernel, plan, args.k, p.padded_key_size());
  p.v = staged_for(kernel, plan, args.v, kernel.columns);
  p.output = output.view();
  p.column_groups = static_cast<unsigned>(ceil_div(p.value_size, kernel.columns));
  p.padded_value_size = static_cast<int>(round_up(p.value_size, kernel.columns));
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
