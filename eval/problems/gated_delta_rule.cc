#include "problems/adapters/gated_delta_rule.h"

#include <numeric>

#include "problems/problems.h"
#include "reference/reference.h"

namespace solkern::eval {
namespace {

constexpr int64_t kMostTokens = 8192;  // The reference samples a larger case.

std::vector<Expected> expect(const Views& tensors, Random random) {
  const GatedDeltaRuleArgs all = gated_delta_rule_arguments(tensors);
  const Extents& shape = all.q.shape();
  return {expect_items(random.sample(kMostTokens / shape[1], shape[0]), [&](int64_t item) {
    GatedDeltaRuleArgs one = all;
    for (Tensor* input : {&one.q, &one.k, &one.v, &one.g, &one.beta}) {
      *input = input->sliced(0, item, item + 1);
    }
    return reference::gated_delta_rule(one).output;
  })};
}

double reference_bytes(const Sizes& s) {
  return 64e3 * std::max<double>(size(s, "seq_len"), kMostTokens);
}

BoundCall bind(const Views& tensors) {
  return bind_call(gated_delta_rule_arguments(tensors), gated_delta_rule,
                   gated_delta_rule_workspace_size);
}

double flops(const Sizes& s) {
  return 119e3 * size(s, "batch_size") * size(s, "seq_len") * size(s, "value_heads");
}

// The first chunk has no state to read, and the last none to update.
double needed_flops(const Sizes& s, const Views& tensors) {
  constexpr int64_t kChunk = 64;
  const int64_t tokens = s.at("seq_len");
  const double state = size(s, "key_size") * size(s, "value_size");
  double products = 0;
  for (int64_t index = 0; index < s.at("batch_size") * s.at("value_heads"); ++index) {
    const std::vector<double> g = reference::read_row(
        tensors.at("g"), {index / s.at("value_heads"), index % s.at("value_heads")});
    for (int64_t start = 0; start < tokens; start += kChunk) {
      const int64_t length = std::min(kChunk, tokens - start);
      const std::vector<int64_t> counts = undecayed_tokens(std::span(g).subspan(start, length));
      const double for_pair = size(s, "value_size") +
                              size(s, "key_size") * size(s, "key_heads") / size(s, "value_heads");
      const double state_products = (start > 0 ? 2 : 0) + (start + length < tokens ? 1 : 0);
      products += 2 * for_pair * std::reduce(counts.begin(), counts.end(), 0.0) +
                  state_products * state * static_cast<double>(length);
    }
  }
  return 2 * products;
}

std::vector<Case> cases() {
  return {{{8, 373}, 620.56, 11.1},  {{2, 512}, 367.84, 4.0},    {{1, 131}, 240.64, 1.0},
          {{2, 541}, 428.66, 4.3},   {{4, 293}, 386.56, 4.8},    {{2, 2048}, 977.1, 14.2},
          {{4, 613}, 588.21, 9.1},   {{64, 128}, 1138.81, 32.2}, {{2, 1024}, 570.19, 7.4},
          {{16, 256}, 724.43, 15.2}, {{8, 256}, 474.62, 7.8},    {{1, 512}, 329.38, 2.2},
          {{16, 128}, 449.31, 8.3},  {{8, 128}, 321.26, 4.4},    {{8, 512}, 772.49, 14.7},
          {{8, 691}, 1029.07, 19.6}};
}

}  // namespace

Problem gated_delta_rule_problem() {
  constexpr DType kType = DType::bfloat16;
  return {
      .name = "gated_delta_rule",
      .benchmark_name = "060_chunk_gated_delta_rule_linear_attention",
      .axes = {{"batch_size"}, {"seq_len"}},
      .constants = {{"key_heads", 4}, {"value_heads", 16}, {"key_size", 128}, {"value_size", 128}},
      .inputs = {{"query", kType, {"batch_size", "key_heads", "seq_len", "key_size"}},
                 {"key", kType, {"batch_size", "key_heads", "seq_len", "key_size"}},
                 {"value", kType, {"batch_size", "value_heads", "seq_len", "value_size"}},
                 {"g", kType, {"batch_size", "value_heads", "seq_len"}, uniform(-5, 0)},
                 {"beta", kType, {"batch_size", "value_heads", "seq_len"}},
                 {"scale", DType::float32, {}, constant(0.08838834764831845)}},
      .outputs = {{"output", kType, {"batch_size", "seq_len", "value_heads", "value_size"}}},
      .tolerance = {.atol = 2e-3, .rtol = 5e-2, .l2 = 1.5e-2},
      .operands = Operands::bfloat16,
      .cases = cases(),
      .quick_cases = {2, 1, 0},
      .bind = bind,
      .reference = expect,
      .reference_bytes = reference_bytes,
      .flops = flops,
      .needed_flops = needed_flops,
      .chunk_size = 64};
}

}  // namespace solkern::eval
