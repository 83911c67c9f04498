// Llama 3 8B's MLP and SDXL's transformer block. They are the benchmark's problems in bfloat16,
// with the models' sizes.
#include "core/text.h"
#include "problems/adapters/transformer_block.h"
#include "problems/problems.h"
#include "problems/serving/serving.h"

namespace solkern::eval::serving {
namespace {

constexpr int64_t kSdxlHeadSize = 64;

Problem in_bfloat16(Problem problem) {
  for (auto* specs : {&problem.inputs, &problem.outputs}) {
    for (TensorSpec& spec : *specs) {
      if (!spec.shape.empty()) spec.dtype = DType::bfloat16;
    }
  }
  problem.operands = Operands::bfloat16;
  return problem;
}

TransformerBlockArgs sdxl_arguments(const Views& tensors) {
  TransformerBlockArgs args = transformer_block_arguments(tensors);
  args.self_attention.heads = args.cross_attention.heads = args.x.shape()[2] / kSdxlHeadSize;
  args.activation = Activation::gelu;
  return args;
}

// With logits of unit variance a query would average thousands of values to nearly 0, and a wrong
// attention would not show beside the residual.
RowFill sdxl_fill(const TensorSpec& spec) {
  if (spec.name.ends_with("_q_weight")) return weight(2.5);
  if (spec.name.ends_with("_bias")) return normal(0.25);
  return spec.name.starts_with("norm") && !spec.shape.empty() ? uniform(0.75, 1.25) : spec.fill;
}

std::string object_to_width(const Sizes& sizes) {
  if (sizes.at("width") % kSdxlHeadSize == 0) return {};
  return format_text("width must be a multiple of {}, got {}", kSdxlHeadSize, sizes.at("width"));
}

}  // namespace

Problem gated_mlp() {
  Problem problem = in_bfloat16(gated_mlp_problem());
  problem.axes = {{"seq_len"}, {"width"}, {"hidden"}};
  problem.constants = {{"batch_size", 1}};
  problem.tolerance = {.atol = 1e-2, .rtol = 2e-2, .l2 = 1e-2};
  problem.cases = {
      {{1, 4096, 14336}}, {{16, 4096, 14336}}, {{512, 4096, 14336}}, {{4096, 4096, 14336}}};
  return problem;
}

Problem transformer_block() {
  const DerivedSize inner{"inner", "width", [](const Sizes& s) { return size(s, "width"); }};
  const DerivedSize hidden{"hidden", "4 * width",
                           [](const Sizes& s) { return 4 * size(s, "width"); }};
  Problem problem = in_bfloat16(transformer_block_problem("inner", sdxl_arguments));
  problem.axes = {
      {"batch_size"}, {"spatial_seq_len"}, {"width"}, {"encoder_seq_len"}, {"context_width"}};
  problem.constants = {};
  problem.derived = {inner, hidden};
  for (TensorSpec& spec : problem.inputs) spec.fill = sdxl_fill(spec);
  problem.tolerance = {.atol = 3e-2, .rtol = 2e-2, .l2 = 1e-2};
  problem.cases = {{{2, 1024, 1280, 77, 2048}}, {{2, 4096, 640, 77, 2048}}};
  problem.objection = object_to_width;
  return problem;
}

}  // namespace solkern::eval::serving
