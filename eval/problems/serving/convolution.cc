// The convolution before a recurrent layer, over Qwen3-Next's channels: on a prompt, and on one
// token of each sequence. Its state is updated in place.
#include "problems/serving/serving.h"

namespace solkern::eval::serving {
namespace {

CausalConv1dArgs conv_arguments(const Views& tensors, const char* start) {
  return {.x = tensors.at("x").transposed(1, 2),
          .weight = tensors.at("weight"),
          .bias = tensors.at("bias"),
          .silu = true,
          .initial_state = tensors.at(start),
          .output = tensors.at("output").transposed(1, 2),
          .final_state = tensors.at("final_state")};
}

BoundCall bind_conv(const Views& tensors) {
  return bind_call(conv_arguments(tensors, "final_state"), solkern::causal_conv1d,
                   causal_conv1d_workspace_size);
}

std::vector<Expected> expect_conv(const Views& tensors, Random /*random*/) {
  reference::RecurrenceResult result =
      reference::causal_conv1d(conv_arguments(tensors, "initial_state"));
  return {Expected::whole(std::move(result.output)),
          Expected::whole(std::move(result.final_states))};
}

double conv_outputs(const Sizes& s) {
  return size(s, "batch_size") * size(s, "seq_len") * size(s, "channels");
}

}  // namespace

Problem causal_conv1d() {
  constexpr DType kType = DType::bfloat16;
  const std::vector<Dimension> tokens = {"batch_size", "seq_len", "channels"};
  const std::vector<Dimension> state = {"batch_size", "channels", Dimension("taps", 1, -1)};
  return {
      .name = "causal_conv1d",
      .axes = {{"batch_size"}, {"seq_len"}, {"channels"}},
      .constants = {{"taps", 4}},
      .inputs = {{"x", kType, tokens},
                 {"weight", kType, {"channels", "taps"}, weight()},
                 {"bias", kType, {"channels"}, normal(0.2)},
                 {"initial_state", kType, state}},
      .outputs = {{"output", kType, tokens},
                  {"final_state", kType, state, nullptr, "initial_state"}},
      .tolerance = {.atol = 1e-3, .rtol = 1e-2, .l2 = 5e-3},
      .operands = Operands::bfloat16,
      .cases = {{{1, 2048, 8192}}, {{128, 1, 8192}}},
      .bind = bind_conv,
      .reference = expect_conv,
      .reference_bytes =
          [](const Sizes& s) { return 64 * conv_outputs(s) / std::min(size(s, "seq_len"), 4.0); },
      .flops = [](const Sizes& s) { return 8 * conv_outputs(s); }};
}

}  // namespace solkern::eval::serving
