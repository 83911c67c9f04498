#include "cuda/staging.h"
#include "ops/gated_delta_rule/cuda_kernels.h"
#include "ops/gated_delta_rule/params.h"

namespace solkern {
namespace {

using namespace cuda;
using Params = DeltaKernelParams;

// Narrow blocks run a chunk sooner, but each reads all of q and k. So: the narrowest that leaves
// every block a multiprocessor of its own. Wider ones must not force a copy to pad v.
size_t choose_scan_columns(const Pass& pass, const GatedDeltaRuleParams& params) {
  const int64_t heads = params.sequences * params.value_heads;
  const int64_t columns = round_up(params.value_size, kDeltaScanColumns[0]);
  size_t option = 0;
  while (option + 1 < kDeltaScanColumns.size() && columns % kDeltaScanColumns.at(option + 1) == 0 &&
         heads * (columns / kDeltaScanColumns.at(option)) > pass.card().multiprocessors) {
    ++option;
  }
  return pass.tuning().choose(Knob::delta_columns, option);
}

void launch(Pass& pass, const GatedDeltaRuleParams& params) {
  if (params.sequences == 0) return;
  const GatedDeltaRuleArgs& args = params.args;
  const DType dtype = args.q.dtype();
  const bool is_step = params.tokens <= 1;
  const size_t option = is_step ? 0 : choose_scan_columns(pass, params);
  const int64_t columns = is_step ? kDeltaStepColumns : kDeltaScanColumns.at(option);
  const int64_t column_groups = ceil_div(params.value_size, columns);
  const int64_t key_size = round_up(params.key_size, 64);
  const int64_t chunks_in_sequence = ceil_div(params.tokens, kDeltaChunk);
  const int64_t chunks = args.cu_seqlens ? params.tokens / kDeltaChunk + params.sequences
                                         : params.sequences * chunks_in_sequence;

  const StagedOutput output(pass, args.output, columns);
  const Params kernel_params{
      .q = staged(pass, args.q, key_size),
      .k = staged(pass, args.k, key_size),
      .v = staged(pass, args.v, columns),
      .g = args.g,
      .beta = args.beta,
      .cu_seqlens = args.cu_seqlens,
      .initial_state = args.initial_state,
      .state_indices = args.state_indices,
      .output = output.view(),
      .final_state = args.final_state,
      .prepared = pass.take<PreparedChunk>(is_step ? 0 : chunks, params.value_heads),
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
    pass.launch(delta_step_kernel(dtype, key_size), blocks, kernel_params);
  } else {
    pass.launch(delta_prepare_kernel(dtype, key_size), chunks * params.key_heads, kernel_params);
    pass.launch(delta_scan_kernel(dtype, key_size, option), blocks, kernel_params);
  }
  output.finish(pass);
}

}  // namespace

size_t gated_delta_rule_cuda(const Call& call, const GatedDeltaRuleParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
