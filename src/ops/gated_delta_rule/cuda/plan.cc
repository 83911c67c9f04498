#include "cuda/runtime/staging.h"
#include "ops/gated_delta_rule/cuda/kernels.h"
#include "ops/gated_delta_rule/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = DeltaKernelParams;

const Setting kDeltaColumnsSetting("delta_columns", {"32", "64", "128"}, Bits::same);

// Narrow blocks run a chunk sooner, but each reads all of q and k. So: the narrowest that leaves
// every block a multiprocessor of its own. Wider ones must not force a copy to pad v.
size_t choose_scan_columns(const LaunchPlan& plan, const GatedDeltaRuleParams& params) {
  const int64_t heads = params.sequences * params.value_heads;
  const int64_t columns = round_up(params.value_size, kDeltaScanColumns[0]);
  size_t option = 0;
  while (option + 1 < kDeltaScanColumns.size() && columns % kDeltaScanColumns.at(option + 1) == 0 &&
         heads * (columns / kDeltaScanColumns.at(option)) > plan.device().multiprocessors) {
    ++option;
  }
  return plan.choose(kDeltaColumnsSetting, option);
}

void launch(LaunchPlan& plan, const GatedDeltaRuleParams& params) {
  if (params.sequences == 0) return;
  const GatedDeltaRuleArgs& args = params.args;
  const DType dtype = args.q.dtype();
  const bool is_step = params.tokens <= 1;
  const size_t option = is_step ? 0 : choose_scan_columns(plan, params);
  const int64_t columns = is_step ? kDeltaStepColumns : kDeltaScanColumns.at(option);
  const int64_t column_groups = ceil_div(params.value_size, columns);
  const int64_t key_size = round_up(params.key_size, 64);
  const int64_t chunks_in_sequence = ceil_div(params.tokens, kDeltaChunk);
  const int64_t chunks = args.cu_seqlens ? params.tokens / kDeltaChunk + params.sequences
                                         : params.sequences * chunks_in_sequence;

  const StagedOutput output(plan, args.output, columns);
  const Params kernel_params{
      .q = staged(plan, args.q, key_size),
      .k = staged(plan, args.k, key_size),
      .v = staged(plan, args.v, columns),
      .g = args.g,
      .beta = args.beta,
      .cu_seqlens = args.cu_seqlens,
      .initial_state = args.initial_state,
      .state_indices = args.state_indices,
      .output = output.view(),
      .final_state = args.final_state,
      .prepared = plan.take<PreparedChunk>(is_step ? 0 : chunks, params.value_heads),
      .sequences = params.sequences,
      .tokens = params.tokens,
      .slots = params.slots,
      .chunks_in_sequence = static_cast<unsigned>(chunks_in_sequence),
      .key_heads = static_cast<unsigned>(params.key_heads),
      .value_heads = static_cast<unsigned>(params.value_heads),
      .column_groups = static_cast<unsigned>(column_groups),
      .key_size = static_cast<int>(params.key_size),
      .value_size = static_cast<int>(params.value_size),
      .scale = params.scale,
      .l2_norm = args.l2_norm,
      .is_benchmark = args.variant == DeltaRuleVariant::benchmark};
  const int64_t blocks = params.sequences * params.value_heads * column_groups;
  if (is_step) {
    plan.launch(delta_step_kernel(dtype, key_size), blocks, kernel_params);
  } else {
    plan.launch(delta_prepare_kernel(dtype, key_size), chunks * params.key_heads, kernel_params);
    plan.launch(delta_scan_kernel(dtype, key_size, option), blocks, kernel_params);
  }
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const GatedDeltaRuleParams& params) {
  const CallShape call_shape{.dtype = params.args.q.dtype(),
                             .sizes = {{{"sequences", params.sequences},
                                        {"tokens", params.tokens},
                                        {"key_heads", params.key_heads},
                                        {"value_heads", params.value_heads},
                                        {"key_size", params.key_size},
                                        {"value_size", params.value_size}}},
                             .is_batch_invariant = true};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
