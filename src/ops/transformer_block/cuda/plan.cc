// Each LayerNorm writes the next product's operand, and each of the three steps ends in a product
// that adds to the residual stream, which stays float32. Each step's weights are converted during
// the projections of the step before. A float32 call ends with its guard.
#include "cuda/attention/attention.h"
#include "cuda/runtime/staging.h"
#include "ops/run_on_cuda.h"
#include "ops/transformer_block/cuda/layer_norm.h"
#include "ops/transformer_block/params.h"

namespace solkern {
namespace {

using namespace cuda;

AttentionLayers layers_of(const AttentionLayer& layer, int64_t heads, int64_t width, int64_t keys) {
  const auto& [query, key, value] = layer.projections();
  return {.query = query,
          .key = key,
          .value = value,
          .out = layer.out(),
          .heads = static_cast<int>(heads),
          .head_size = static_cast<int>(width / heads),
          .keys = static_cast<int>(keys)};
}

// The guard's parameters, except for the feed-forward layers. It takes scratch for the keys and
// values. `normalised` is scratch too.
BlockGuardParams plan_guard(LaunchPlan& plan, const TransformerBlockParams& params,
                            const AttentionCheck& self, const AttentionCheck& cross,
                            const Tensor& x, const Tensor& normalised, const Tensor& context) {
  const auto step = [&](const LayerNorm& norm, const Attention& attention,
                        const AttentionLayers& layers, const Tensor& source) {
    const Extents shape = {params.batch * layers.keys, layers.key.float32.outputs};
    return BlockGuardParams::AttentionStep{.norm = {norm.weight, norm.bias},
                                           .layers = layers,
                                           .key_mask = attention.key_mask,
                                           .source = source,
                                           .k = plan.take(DType::float32, shape),
                                           .v = plan.take(DType::float32, shape)};
  };
  const TransformerBlockArgs& args = params.args;
  return {.feed_forward = {},
          .last_norm = {args.norm3.weight, args.norm3.bias},
          .attention = {step(args.norm1, args.self_attention, self.layers, normalised),
                        step(args.norm2, args.cross_attention, cross.layers, context)},
          .marks = self.marks,
          .x = x,
          .width = static_cast<int>(params.width),
          .epsilon = args.norm_eps};
}

void launch(LaunchPlan& plan, const TransformerBlockParams& params) {
  const int64_t rows = params.batch * params.tokens;
  if (rows == 0) return;
  const TransformerBlockArgs& args = params.args;
  const int64_t mark_words = GuardMarks::kFirstItem + params.batch;
  Conversion conversion(plan, args.x.dtype(), 3 * params.batch + mark_words);
  AttentionLayer self_attention(plan, conversion, args.self_attention, params.batch);
  conversion.end_batch();
  AttentionLayer cross_attention(plan, conversion, args.cross_attention, params.batch);
  const Tensor context_matrix = staged_matrix(plan, args.context);
  const Activations context = conversion.add(context_matrix, params.context_tokens);
  conversion.end_batch();
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Weights down = conversion.add(args.down);
  conversion.start_batch();

  const std::array norms = {conversion.take_norms(rows, params.tokens),
                            conversion.take_norms(rows, params.tokens),
                            conversion.take_norms(rows, 1)};
  const GuardMarks marks{conversion.is_scaled() ? conversion.take_zeroed(mark_words) : nullptr,
                         static_cast<int>(params.tokens)};
  const AttentionCheck self_check{
      marks, layers_of(self_attention, args.self_attention.heads, params.self_width, params.tokens),
      norms[0].largest, norms[0].largest};
  const AttentionCheck cross_check{context.count > 0 ? marks : GuardMarks{},
                                   layers_of(cross_attention, args.cross_attention.heads,
                                             params.cross_width, params.context_tokens),
                                   norms[1].largest, context.norms.largest};

  Activations normalised = conversion.take(rows, params.width);
  const Tensor x = staged_matrix(plan, args.x);
  const Tensor stream = plan.take(DType::float32, x.shape());
  const StagedOutput output = StagedOutput::matrix(plan, args.output);
  const int64_t start_of_steps = plan.mark();
  // A LayerNorm joins the splits of the step before, and after it that step's workspace is free.
  const auto normalise = [&](const Tensor& source, const LayerNorm& norm, const Norms& own_norms,
                             const SplitSums& unjoined, const AttentionCheck& check) {
    normalised.norms = own_norms;
    const LayerNormParams p{.unjoined = unjoined,
                            .check = check,
                            .x = source,
                            .norm = {staged(plan, norm.weight), staged(plan, norm.bias)},
                            .target = normalised.rows,
                            .norms = own_norms,
                            .target_dtype = conversion.operand_dtype(),
                            .rows = static_cast<int>(rows),
                            .width = static_cast<int>(params.width),
                            .epsilon = args.norm_eps};
    plan.launch(layer_norm_kernel(), RowBlocks::count(rows, p.takes_block()), p);
    plan.reuse_from(start_of_steps);
  };

  normalise(x, args.norm1, norms[0], {}, {});
  SplitSums unjoined = self_attention.add(normalised, normalised, x, stream);
  normalise(stream, args.norm2, norms[1], unjoined, self_check);
  unjoined = cross_attention.add(normalised, context, stream, stream);
  normalise(stream, args.norm3, norms[2], unjoined, cross_check);
  const LinearLayers linear(plan, conversion);
  const Activations hidden = linear.gate(normalised, gate, up, args.activation);
  unjoined = linear.add(hidden, down, stream, output.view());

  if (conversion.is_scaled()) {
    // Only a join still reads the feed-forward step's workspace.
    if (unjoined.sums == nullptr) plan.reuse_from(start_of_steps);
    const Tensor scratch = plan.take(DType::float32, x.shape());
    BlockGuardParams guard =
        plan_guard(plan, params, self_check, cross_check, x, scratch, context_matrix);
    guard.feed_forward = {
        .unjoined = unjoined,
        .gate = gate,
        .up = up,
        .down = down,
        .activation = args.activation,
        .input_norms = norms[2].largest,
        .x = scratch,
        .residual = stream,
        .output = output.view(),
        .rows = static_cast<int>(rows),
        .rows_in_block = rows_in_guard_block(rows, unjoined, plan.device().multiprocessors)};
    plan.launch(block_guard_kernel(), guard.feed_forward.blocks(), guard);
  } else {
    linear.join(unjoined);
  }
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
