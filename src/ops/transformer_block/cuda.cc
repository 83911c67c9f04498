// Each LayerNorm writes the next product's operand, and each of the three steps ends in a product
// that adds to the residual stream, which stays float32. Each step's weights are converted during
// the projections of the step before.
#include "cuda/attention.h"
#include "cuda/staging.h"
#include "ops/transformer_block/params.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(Pass& pass, const TransformerBlockParams& params) {
  const int64_t rows = params.batch * params.tokens;
  if (rows == 0) return;
  const TransformerBlockArgs& args = params.args;
  Conversion conversion(pass, args.x.dtype(), 3 * params.batch + rows);
  AttentionLayer self_attention(pass, conversion, args.self_attention, params.batch);
  conversion.end_batch();
  AttentionLayer cross_attention(pass, conversion, args.cross_attention, params.batch);
  const Activations context = conversion.add(args.context, params.context_tokens);
  conversion.end_batch();
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Weights down = conversion.add(args.down);
  conversion.start_batch();

  Activations normalised = conversion.take(rows, params.width);
  const auto normalise = [&](const Tensor& x, const LayerNorm& norm, int64_t rows_in_group) {
    normalised.norms = conversion.take_norms(rows, rows_in_group);
    pass.launch(layer_norm_kernel(), ceil_div(rows, kRowsInBlock),
                {.x = x,
                 .weight = staged(pass, norm.weight),
                 .bias = staged(pass, norm.bias),
                 .target = normalised.rows,
                 .norms = normalised.norms,
                 .target_dtype = conversion.operand_dtype(),
                 .rows = rows,
                 .width = static_cast<int>(params.width),
                 .epsilon = args.norm_eps});
  };
  const Tensor x = staged_matrix(pass, args.x);
  const Tensor stream = pass.take(DType::float32, x.shape());
  const StagedOutput output = StagedOutput::matrix(pass, args.output);
  const int64_t mark = pass.mark();

  normalise(x, args.norm1, params.tokens);
  self_attention.add(normalised, normalised, x, stream);
  pass.reuse_from(mark);

  normalise(stream, args.norm2, params.tokens);
  cross_attention.add(normalised, context, stream, stream);
  pass.reuse_from(mark);

  normalise(stream, args.norm3, 1);
  const LinearLayers linear(pass, conversion);
  linear.add(linear.gate(normalised, gate, up, args.activation), down, stream, output.view());
  output.finish(pass);
}

}  // namespace

size_t transformer_block_cuda(const Call& call, const TransformerBlockParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
