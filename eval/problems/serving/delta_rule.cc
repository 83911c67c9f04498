// The gated delta rule as Qwen3-Next and Qwen3.5 call it: on a prompt, and on one token of each
// sequence with its state updated in place.
#include <cmath>

#include "core/text.h"
#include "problems/serving/serving.h"

namespace solkern::eval::serving {
namespace {

// A token's heads. As at the models' initialisation, their memories last from 1,000 tokens to one.
void draw_log_decays(Random& random, reference::Row row) {
  for (size_t head = 0; head < row.size(); ++head) {
    const double rank =
        static_cast<double>(row.size() - 1 - head) / static_cast<double>(row.size());
    row[head] = -1e-3 * std::pow(1600, rank) * std::exp(random.normal() / 2);
  }
}

void draw_betas(Random& random, reference::Row row) {
  for (double& beta : row) beta = 1 / (1 + std::exp(-random.normal()));
}

GatedDeltaRuleArgs delta_arguments(const Views& tensors) {
  return {.q = tensors.at("q"),
          .k = tensors.at("k"),
          .v = tensors.at("v"),
          .g = tensors.at("g"),
          .beta = tensors.at("beta"),
          .l2_norm = true,
          .output = tensors.at("output"),
          .final_state = tensors.at("final_state")};
}

BoundCall bind_delta(const Views& tensors) {
  GatedDeltaRuleArgs args = delta_arguments(tensors);
  if (tensors.contains("initial_state")) args.initial_state = args.final_state;
  return bind_call(args, solkern::gated_delta_rule, gated_delta_rule_workspace_size);
}

reference::RecurrenceResult delta_head(const Views& tensors, int64_t item, int64_t head,
                                       int64_t tokens, const Tensor& start) {
  GatedDeltaRuleArgs one = delta_arguments(tensors);
  const int64_t heads_of_key = one.v.shape()[2] / one.k.shape()[2];
  for (Tensor* input : {&one.q, &one.k})
    *input = entry(entry(*input, 0, item), 2, head / heads_of_key).sliced(1, 0, tokens);
  for (Tensor* input : {&one.v, &one.g, &one.beta})
    *input = entry(entry(*input, 0, item), 2, head).sliced(1, 0, tokens);
  one.initial_state = start;
  return reference::gated_delta_rule(one);
}

std::vector<Expected> expect_delta(const Views& tensors, Random random) {
  const Extents& shape = tensors.at("v").shape();
  return expect_sampled_heads(
      shape[0], shape[1], shape[2], random, [&](int64_t item, int64_t head) {
        return delta_head(tensors, item, head, shape[1], start_of(tensors, item, head));
      });
}

BoundCall bind_delta_drafts(const Views& tensors) {
  GatedDeltaRuleArgs args = delta_arguments(tensors);
  args.initial_state = args.final_state = as_pool(args.final_state);
  args.state_indices = tensors.at("state_indices");
  args.pool.num_accepted_tokens = tensors.at("num_accepted_tokens");
  return bind_call(args, solkern::gated_delta_rule, gated_delta_rule_workspace_size);
}

std::string object_to_heads(const Sizes& sizes) {
  if (sizes.at("value_heads") % sizes.at("key_heads") == 0) return {};
  return format_text("value_heads must be a multiple of key_heads ({}), got {}",
                     sizes.at("key_heads"), sizes.at("value_heads"));
}

double tokens_of_heads(const Sizes& s) {
  return size(s, "batch_size") * size(s, "seq_len") * size(s, "value_heads");
}

}  // namespace

Problem delta_rule() {
  constexpr DType kType = DType::bfloat16;
  const std::vector<Dimension> keys = {"batch_size", "seq_len", "key_heads", "key_size"};
  const std::vector<Dimension> values = {"batch_size", "seq_len", "value_heads", "value_size"};
  const std::vector<Dimension> gates = {"batch_size", "seq_len", "value_heads"};
  return {
      .name = "gated_delta_rule",
      .axes = {{"batch_size"}, {"seq_len"}, {"key_heads"}, {"value_heads"}},
      .constants = {{"key_size", 128}, {"value_size", 128}},
      .inputs = {{"q", kType, keys, silu_of_normal()},
                 {"k", kType, keys, silu_of_normal()},
                 {"v", kType, values, silu_of_normal()},
                 {"g", DType::float32, gates, draw_log_decays},
                 {"beta", kType, gates, draw_betas}},
      .outputs = {{"output", kType, values},
                  {"final_state",
                   DType::float32,
                   {"batch_size", "value_heads", "key_size", "value_size"}}},
      .tolerance = {.atol = 2e-3, .rtol = 5e-2, .l2 = 1e-2},
      .operands = Operands::bfloat16,
      .cases = {{{1, 2048, 16, 32}}, {{1, 8192, 16, 32}}, {{8, 1024, 16, 32}}, {{1, 32768, 2, 8}}},
      .bind = bind_delta,
      .reference = expect_delta,
      .reference_bytes = [](const Sizes& s) { return sampled_heads_bytes(size(s, "seq_len")); },
      .flops = [](const Sizes& s) { return 119e3 * tokens_of_heads(s); },
      .objection = object_to_heads};
}

Problem delta_step() {
  Problem problem = delta_rule();
  problem.name = "delta_step";
  problem.axes = {{"batch_size"}, {"key_heads"}, {"value_heads"}};
  problem.constants["seq_len"] = 1;
  TensorSpec& state = problem.outputs.back();
  state.starts_as = "initial_state";
  problem.inputs.push_back({state.starts_as, state.dtype, state.shape, normal(0.1)});
  problem.tolerance = {.atol = 5e-4, .rtol = 2e-2, .l2 = 5e-3};
  problem.cases = {{{1, 16, 32}}, {{16, 16, 32}}, {{128, 16, 32}}};
  problem.flops = [](const Sizes& s) {
    return 7 * size(s, "key_size") * size(s, "value_size") * tokens_of_heads(s);
  };
  return problem;
}

Problem delta_drafts() {
  Problem problem = with_drafts(delta_step());
  problem.name = "delta_drafts";
  problem.cases = {{{16, 16, 32}}};
  problem.bind = bind_delta_drafts;
  problem.reference = [](const Views& tensors, Random random) {
    return expect_drafts(tensors, random, std::bind_front(delta_head, std::cref(tensors)));
  };
  return problem;
}

}  // namespace solkern::eval::serving
