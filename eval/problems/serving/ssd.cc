// Mamba-2's scan over a prompt, and its step with the state updated in place. The parameters are
// drawn as Mamba-2 initialises them.
#include <algorithm>
#include <cmath>

#include "core/planning.h"
#include "problems/problems.h"
#include "problems/serving/serving.h"

namespace solkern::eval::serving {
namespace {

// So that softplus(bias) is log-uniform from 0.001 to 0.1.
void draw_dt_biases(Random& random, reference::Row row) {
  for (double& bias : row) bias = std::log(std::expm1(std::pow(10, random.uniform(-3, -1))));
}

// The step's tensors have the scan's shapes, with one token.
SsdScanArgs scan_arguments(const Views& tensors) {
  return {.x = tensors.at("x"),
          .dt = tensors.at("dt"),
          .a = tensors.at("a"),
          .b = tensors.at("b"),
          .c = tensors.at("c"),
          .d = tensors.at("d"),
          .dt_bias = tensors.at("dt_bias"),
          .dt_softplus = true,
          .output = tensors.at("output"),
          .final_state = tensors.at("final_state")};
}

BoundCall bind_scan(const Views& tensors) {
  return bind_call(scan_arguments(tensors), solkern::ssd_scan, ssd_scan_workspace_size);
}

BoundCall bind_step(const Views& tensors) {
  const bool has_drafts = tensors.contains("state_indices");
  const MutableTensor state =
      has_drafts ? as_pool(tensors.at("final_state")) : tensors.at("final_state");
  const Extents& x = tensors.at("x").shape();
  const auto view = [&](const char* name, const Extents& shape, const Extents& strides) {
    const MutableTensor& tensor = tensors.at(name);
    return Tensor(tensor.data(), tensor.dtype(), shape, strides, tensor.device());
  };
  SsdStepArgs args{.x = tensors.at("x"),
                   .dt = view("dt", x, {x[1] * x[2], x[2], 1, 0}),
                   .a = view("a", {x[2], x[3], state.shape()[3]}, {1, 0, 0}),
                   .b = tensors.at("b"),
                   .c = tensors.at("c"),
                   .d = view("d", {x[2], x[3]}, {1, 0}),
                   .dt_bias = view("dt_bias", {x[2], x[3]}, {1, 0}),
                   .dt_softplus = true,
                   .state = state,
                   .output = tensors.at("output")};
  if (has_drafts) {
    args.state_indices = tensors.at("state_indices");
    args.pool.num_accepted_tokens = tensors.at("num_accepted_tokens");
  }
  return {[=](const Context& context) {
            plan_ssd_step(context, args);
            return size_t{0};
          },
          [=](Context& context, Workspace) { solkern::ssd_step(context, args); }};
}

reference::RecurrenceResult ssd_head(const Views& tensors, int64_t item, int64_t head,
                                     int64_t tokens, const Tensor& start) {
  SsdScanArgs one = scan_arguments(tensors);
  for (Tensor* input : {&one.x, &one.dt, &one.b, &one.c})
    *input = entry(*input, 0, item).sliced(1, 0, tokens);
  for (Tensor* input : {&one.x, &one.dt}) *input = entry(*input, 2, head);
  for (Tensor* input : {&one.a, &one.d, &one.dt_bias}) *input = entry(*input, 0, head);
  one.initial_state = start;
  return reference::ssd_scan(one);
}

std::vector<Expected> expect_scan(const Views& tensors, Random random) {
  const Extents& shape = tensors.at("x").shape();
  return expect_sampled_heads(
      shape[0], shape[1], shape[2], random, [&](int64_t item, int64_t head) {
        return ssd_head(tensors, item, head, shape[1], start_of(tensors, item, head));
      });
}

// Every element of the state is updated, and read for the output.
double scan_flops(const Sizes& s) {
  return 4 * size(s, "batch_size") * size(s, "seq_len") * size(s, "heads") * size(s, "head_size") *
         size(s, "state_size");
}

}  // namespace

Problem ssd_scan() {
  constexpr DType kType = DType::bfloat16;
  const std::vector<Dimension> by_head = {"batch_size", "seq_len", "heads", "head_size"};
  const std::vector<Dimension> by_group = {"batch_size", "seq_len", "groups", "state_size"};
  return {.name = "ssd_scan",
          .axes = {{"batch_size"}, {"seq_len"}, {"heads"}},
          .constants = {{"head_size", 64}, {"state_size", 128}, {"groups", 1}},
          .inputs = {{"x", kType, by_head, silu_of_normal()},
                     {"dt", kType, {"batch_size", "seq_len", "heads"}},
                     {"a", DType::float32, {"heads"}, uniform(-16, -1)},
                     {"b", kType, by_group, silu_of_normal()},
                     {"c", kType, by_group, silu_of_normal()},
                     {"d", kType, {"heads"}, uniform(0.5, 1.5)},
                     {"dt_bias", kType, {"heads"}, draw_dt_biases}},
          .outputs = {{"output", kType, by_head},
                      {"final_state",
                       DType::float32,
                       {"batch_size", "heads", "head_size", "state_size"}}},
          .tolerance = {.atol = 1e-2, .rtol = 5e-2, .l2 = 1e-2},
          .operands = Operands::bfloat16,
          .cases = {{{1, 8192, 24}}, {{1, 8192, 128}}},
          .bind = bind_scan,
          .reference = expect_scan,
          .reference_bytes = [](const Sizes& s) { return sampled_heads_bytes(size(s, "seq_len")); },
          .flops = scan_flops};
}

// The benchmark's problem, with decays so slow that no token of a chunk may be left out.
Problem ssd_diagonal() {
  Problem problem = ssd_diagonal_problem();
  std::ranges::find(problem.inputs, "A_cumsum", &TensorSpec::name)->fill = uniform(-0.1, 0);
  problem.tolerance.atol = 5e-2;  // Outputs are near 35, and some cancel to nearly 0.
  problem.cases = {{{1, 8}}};
  return problem;
}

Problem ssd_step() {
  Problem problem = ssd_scan();
  problem.name = "ssd_step";
  problem.axes = {{"batch_size"}, {"heads"}};
  problem.constants["seq_len"] = 1;
  TensorSpec& state = problem.outputs.back();
  state.starts_as = "initial_state";
  problem.inputs.push_back({state.starts_as, state.dtype, state.shape, normal(0.05)});
  problem.tolerance = {.atol = 5e-4, .rtol = 2e-2, .l2 = 5e-3};
  problem.cases = {{{1, 128}}, {{16, 128}}, {{128, 128}}};
  problem.bind = bind_step;
  return problem;
}

Problem ssd_drafts() {
  Problem problem = with_drafts(ssd_step());
  problem.name = "ssd_drafts";
  problem.cases = {{{16, 128}}};
  problem.bind = bind_step;
  problem.reference = [](const Views& tensors, Random random) {
    return expect_drafts(tensors, random, std::bind_front(ssd_head, std::cref(tensors)));
  };
  return problem;
}

}  // namespace solkern::eval::serving
