#include "problems/adapters/transformer_block.h"

#include "core/text.h"
#include "problems/problems.h"
#include "reference/reference.h"

namespace solkern::eval {
namespace {

constexpr DType kType = DType::float32;

std::vector<TensorSpec> inputs(Dimension inner) {
  std::vector<TensorSpec> specs = {
      {"hidden_states", kType, {"batch_size", "spatial_seq_len", "width"}},
      {"encoder_hidden_states", kType, {"batch_size", "encoder_seq_len", "context_width"}}};
  const auto add_norm = [&](int n) {
    specs.push_back({format_text("norm{}_weight", n), kType, {"width"}, constant(1)});
    specs.push_back({format_text("norm{}_bias", n), kType, {"width"}, constant(0)});
  };
  for (const int n : {1, 2}) {
    add_norm(n);
    const Dimension source = n == 1 ? "width" : "context_width";
    specs.push_back({format_text("attn{}_to_q_weight", n), kType, {inner, "width"}, weight()});
    specs.push_back({format_text("attn{}_to_k_weight", n), kType, {inner, source}, weight()});
    specs.push_back({format_text("attn{}_to_v_weight", n), kType, {inner, source}, weight()});
    specs.push_back({format_text("attn{}_to_out_weight", n), kType, {"width", inner}, weight()});
    specs.push_back({format_text("attn{}_to_out_bias", n), kType, {"width"}});
  }
  add_norm(3);
  specs.push_back({"ff_linear1_weight", kType, {Dimension("hidden", 2), "width"}, weight()});
  specs.push_back({"ff_linear1_bias", kType, {Dimension("hidden", 2)}});
  specs.push_back({"ff_linear2_weight", kType, {"width", "hidden"}, weight()});
  specs.push_back({"ff_linear2_bias", kType, {"width"}});
  specs.push_back({"norm_eps", kType, {}, constant(1e-5)});
  return specs;
}

// Even one row needs all keys and values of its batch item, so the rows come from a few items.
std::vector<Expected> expect(const TransformerBlockArgs& args, Random random) {
  constexpr int64_t kMostTokens = 1024;
  constexpr int64_t kMostRows = 128;
  const int64_t tokens = args.x.shape()[1];
  const std::vector<int64_t> items =
      random.sample(std::min<int64_t>(kMostTokens / tokens, 4), args.x.shape()[0]);
  std::vector<int64_t> rows;
  for (const int64_t item : items) {
    for (const int64_t token : random.sample(kMostRows / std::ssize(items), tokens)) {
      rows.push_back(item * tokens + token);
    }
  }
  return {{rows, reference::transformer_block(args, rows)}};
}

double flops(const Sizes& s, double inner) {
  const double width = size(s, "width");
  const double tokens = size(s, "spatial_seq_len");
  const double context = size(s, "encoder_seq_len");
  const double for_token =
      12 * width * inner + 6 * width * size(s, "hidden") + 4 * inner * (tokens + context);
  return size(s, "batch_size") *
         (tokens * for_token + context * 4 * size(s, "context_width") * inner);
}

double reference_bytes(const Sizes& s) {
  return 100e3 * (size(s, "spatial_seq_len") + size(s, "encoder_seq_len"));
}

std::vector<Case> cases() {
  return {{{2, 613, 77}, 497.09, 75.8},    {{2, 4093, 77}, 3266.54, 735.8},
          {{16, 256, 77}, 883.94, 247.6},  {{1, 4096, 77}, 1753.65, 368.5},
          {{4, 256, 77}, 407.1, 62.2},     {{2, 512, 77}, 418.9, 62.8},
          {{8, 1024, 77}, 1813.92, 528.2}, {{32, 256, 77}, 1497.44, 494.9},
          {{2, 449, 77}, 423.39, 54.8},    {{1, 997, 77}, 459.12, 64.4},
          {{1, 2048, 77}, 765.41, 149.3},  {{4, 1024, 77}, 1047.12, 264.3},
          {{4, 1879, 77}, 2208.56, 536.3}, {{2, 1024, 77}, 644.5, 132.3},
          {{64, 128, 77}, 1566.32, 512.7}, {{4, 512, 77}, 585.18, 125.1}};
}

}  // namespace

Problem transformer_block_problem() {
  return transformer_block_problem({"heads", kBlockHeadSize}, transformer_block_arguments);
}

Problem transformer_block_problem(Dimension inner,
                                  TransformerBlockArgs (*arguments)(const Views&)) {
  const auto bind = [=](const Views& tensors) {
    return bind_call(arguments(tensors), transformer_block, transformer_block_workspace_size);
  };
  return {.name = "transformer_block",
          .benchmark_name = "070_basic_transformer_block",
          .axes = {{"batch_size"}, {"spatial_seq_len"}, {"encoder_seq_len"}},
          .constants = {{"width", 1280}, {"context_width", 1280}, {"heads", 160}, {"hidden", 5120}},
          .inputs = inputs(inner),
          .outputs = {{"output", kType, {"batch_size", "spatial_seq_len", "width"}}},
          .tolerance = {.atol = 3e-3, .rtol = 1e-5, .l2 = 1e-3},
          .operands = Operands::tf32,
          .cases = cases(),
          .quick_cases = {4, 9, 10},
          .bind = bind,
          .reference = [=](const Views& tensors,
                           Random random) { return expect(arguments(tensors), random); },
          .reference_bytes = reference_bytes,
          .flops = [=](const Sizes& s) { return flops(s, inner.in(s)); }};
}

}  // namespace solkern::eval
