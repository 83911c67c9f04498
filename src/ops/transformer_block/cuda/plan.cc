// Each LayerNorm writes the next product's operand, and each of the three steps ends in a product
// that adds to the residual stream, which stays float32. Each step's weights are converted during
// the projections of the step before.
#include "cuda/attention/attention.h"
#include "cuda/runtime/staging.h"
#include "ops/run_on_cuda.h"
#include "ops/transformer_block/params.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const TransformerBlockParams& params) {
  const int64_t rows = params.batch * params.tokens;
  if (rows == 0) return;
  const TransformerBlockArgs& args = params.args;
  Conversion conversion(plan, args.x.dtype(), 3 * params.batch + rows);
  AttentionLayer self_attention(plan, conversion, args.self_attention, params.batch);
  conversion.end_batch();
  AttentionLayer cross_attention(plan, conversion, args.cross_attention, params.batch);
  const Activations context = conversion.add(args.context, params.context_tokens);
  conversion.end_batch();
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Weights down = conversion.add(args.down);
  conversion.start_batch();

  Activations normalised = conversion.take(rows, params.width);
  const auto normalise = [&](const Tensor& x, const LayerNorm& norm, int64_t rows_in_group) {
    normalised.norms = conversion.take_norms(rows, rows_in_group);
    plan.launch(layer_norm_kernel(), ceil_div(rows, kRowsInBlock),
                {.x = x,
                 .weight = staged(plan, norm.weight),
                 .bias = staged(plan, norm.bias),
                 .target = normalised.rows,
                 .norms = normalised.norms,
                 .target_dtype = conversion.operand_dtype(),
                 .rows = rows,
                 .width = static_cast<int>(params.width),
                 .epsilon = args.norm_eps});
  };
  const Tensor x = staged_matrix(plan, args.x);
  const Tensor stream = plan.take(DType::float32, x.shape());
  const StagedOutput output = StagedOutput::matrix(plan, args.output);
  const int64_t mark = plan.mark();

  normalise(x, args.norm1, params.tokens);
  self_attention.add(normalised, normalised, x, stream);
  plan.reuse_from(mark);

  normalise(stream, args.norm2, params.tokens);
  cross_attention.add(normalised, context, stream, stream);
  plan.reuse_from(mark);

  normalise(stream, args.norm3, 1);
  const LinearLayers linear(plan, conversion);
  linear.add(linear.gate(normalised, gate, up, args.activation), down, stream, output.view());
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const TransformerBlockParams& params) {
  const CallShape call_shape{.dtype = params.args.x.dtype(),
                             .sizes = {{{"batch", params.batch},
                                        {"tokens", params.tokens},
                                        {"width", params.width},
                                        {"context_tokens", params.context_tokens},
                                        {"hidden", params.hidden}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
