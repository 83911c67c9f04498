#include <gtest/gtest.h>

#include "problems/generate.h"

namespace solkern::test {
namespace {

// The needed share of the problem's stated work, if every step has this log decay.
double needed_share(const char* name, const eval::Case& which, const char* gates, double step) {
  const eval::Problem& problem = eval::find_problem(name);
  const eval::Sizes sizes = sizes_of(problem, which);
  eval::Tensors tensors = generate(problem, sizes, 0);
  for (int64_t i = 0; i < tensors.at(gates).view().elements(); ++i) tensors.at(gates).set(i, step);
  return problem.needed_flops(sizes, views_of(tensors)) / problem.flops(sizes);
}

TEST(NeededWork, LeavesOutTokensThatHaveDecayedToZero) {
  EXPECT_NEAR(needed_share("ssd_diagonal", {{1, 2}}, "A_cumsum", 0), 1, 1e-3);
  // exp(−50) is a float32, and exp(−100) is not: 255 pairs remain of 8,256.
  EXPECT_NEAR(needed_share("ssd_diagonal", {{1, 2}}, "A_cumsum", -50), 255.0 / 8256, 1e-4);
}

TEST(NeededWork, LeavesOutTheFirstAndTheLastState) {
  constexpr double kTriangles = 2 * 65 * (128 + 32);
  constexpr double kStates = 3 * 2 * 128 * 128;
  EXPECT_NEAR(needed_share("gated_delta_rule", {{1, 64}}, "g", 0), kTriangles / 119e3, 1e-6);
  EXPECT_NEAR(needed_share("gated_delta_rule", {{2, 256}}, "g", 0),
              (kTriangles + kStates * 3 / 4) / 119e3, 1e-6);
}

}  // namespace
}  // namespace solkern::test
