// The serving suite's references and pass rules, at small sizes.
#include <gtest/gtest.h>

#include "timing/trial.h"

namespace solkern::eval {
namespace {

const std::map<std::string, Case> kSmallServingCases = {
    {"gated_delta_rule", {{2, 70, 2, 4}}},
    {"delta_step", {{3, 2, 4}}},
    {"ssd_scan", {{2, 70, 3}}},
    {"ssd_diagonal", {{1, 1}}},
    {"ssd_step", {{3, 5}}},
    {"mla_decode", {{2, 70, 20}}},
    {"delta_drafts", {{2, 1, 2}}},
    {"ssd_drafts", {{2, 3}}},
    {"causal_conv1d", {{2, 5, 70}}},
    {"mla_drafts", {{2, 70, 3}}},
    {"mla_float8", {{2, 70, 3}}},
    {"gated_mlp", {{3, 64, 96}}},
    {"transformer_block", {{2, 40, 128, 9, 48}}}};

// The problem's op reads zeros in place of one input, and its reference does not.
Problem without_input(Problem problem, const TensorSpec& input, const HostTensor& zeros) {
  problem.bind = [bind = problem.bind, name = input.name, &zeros](Views views) {
    if (name == "initial_state")
      std::fill_n(static_cast<std::byte*>(views.at("final_state").data()), zeros.bytes(),
                  std::byte{});
    views.at(name) = zeros.view();
    return bind(views);
  };
  return problem;
}

TEST(Serving, EveryProblemPassesAndFailsWithoutAnyOfItsInputs) {
  Context context = Context::cpu({.threads = 1});
  for (const Problem& problem : problems(Suite::serving)) {
    const Case& which = kSmallServingCases.at(problem.name);
    EXPECT_TRUE(run_trial(context, problem, which, {}).passed()) << problem.name;
    for (const TensorSpec& input : problem.inputs) {
      if (input.name == "norm_eps") continue;
      const HostTensor zeros(input.dtype, shape_of(input, sizes_of(problem, which)));
      std::fill_n(zeros.data(), zeros.bytes(), std::byte{});
      // The ops themselves refuse zeros in these.
      if (input.name == "kv_indptr" || input.name == "state_indices" ||
          input.name == "num_accepted_tokens")
        continue;
      EXPECT_FALSE(run_trial(context, without_input(problem, input, zeros), which, {}).passed())
          << problem.name << " without " << input.name;
    }
  }
}

TEST(Serving, ASampleOfHeadsIsComparedWithTheRightRows) {
  Context context = Context::cpu({.threads = 1});
  const CaseResult result =
      run_trial(context, find_problem("ssd_step", Suite::serving), {{3, 200}}, {});
  EXPECT_TRUE(result.passed());
  for (const Comparison& output : result.outputs)
    EXPECT_EQ(output.compared_rows * 600, output.rows * 512);
}

}  // namespace
}  // namespace solkern::eval
