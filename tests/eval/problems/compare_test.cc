#include "support/op_test.h"
#include "support/small_problems.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

class Comparer : public testing::Test {
 protected:
  Comparer() {
    eval::Random random(1);
    transform(actual_, [&](double) { return random.normal(); });
    expected_ = eval::Expected::whole(reference::read_all(actual_));
  }

  std::string failure(const eval::Tolerance& tolerance = {1e-2, 1e-2, 1e-2}) const {
    return compare(actual_, expected_, tolerance).failure;
  }

  std::vector<float> memory_ = std::vector<float>(size_t{256} * 256);
  Tensor actual_{memory_.data(), DType::float32, {256, 256}};
  eval::Expected expected_;
};

TEST_F(Comparer, AcceptsRoundingErrors) {
  transform(actual_, [](double x) { return x * 1.004; });
  EXPECT_EQ(failure(), "");
}

TEST_F(Comparer, RejectsOneNaNOrInfinity) {
  for (const double bad : {kNaN, kInfinity, -kInfinity}) {
    memory_[1000] = static_cast<float>(bad);
    EXPECT_EQ(failure(), "1 elements are NaN or infinite");
  }
  expected_ = eval::Expected::whole(reference::read_all(actual_));
  EXPECT_EQ(failure(), "") << "−inf in both is right";
  memory_[1000] = 0;
  EXPECT_NE(failure(), "");
}

TEST_F(Comparer, RejectsNaNOutsideTheSample) {
  expected_ = {{3, 7}, reference::read_rows(actual_, std::vector<int64_t>{3, 7})};
  EXPECT_EQ(failure(), "");
  memory_.back() = static_cast<float>(kNaN);
  EXPECT_NE(failure(), "");
}

// Threads share the rows, so the sampled ones are on both sides of where their shares meet.
TEST_F(Comparer, JudgesEverySampledRowOfATallOutput) {
  actual_ = Tensor(memory_.data(), DType::float32, {4096, 16});
  const std::vector<int64_t> rows = {0, 1023, 1024, 4095};
  expected_ = {rows, reference::read_rows(actual_, rows)};
  EXPECT_EQ(failure(), "");
  for (const int64_t row : rows) {
    memory_[16 * row] += 1;
    EXPECT_EQ(failure(), "only 98.44% of the elements are within tolerance") << row;
    memory_[16 * row] -= 1;
  }
}

TEST_F(Comparer, RejectsZerosEvenWithinTheAbsoluteTolerance) {
  fill(actual_, 0);
  EXPECT_TRUE(failure().starts_with("only"));
  EXPECT_TRUE(failure({.atol = 10, .rtol = 0, .l2 = 1e-2}).starts_with("the L2 error 1.0e+00"));
}

TEST_F(Comparer, RejectsOneWrongTileThatTheElementRuleAllows) {
  transform(actual_.sliced(0, 32, 48).sliced(1, 64, 80), [](double x) { return -x; });
  EXPECT_GT(compare(actual_, expected_, {1e-2, 1e-2, 1e-2}).within_tolerance, 0.99);
  for (const eval::Problem& problem : eval::problems()) {
    EXPECT_TRUE(failure(problem.tolerance).starts_with("the L2 error")) << problem.name;
  }
}

// The problem's kernel, which from call number `first_wrong` on does nothing.
eval::CaseResult time_failing_kernel(int first_wrong) {
  eval::Problem problem = shrunk("gated_mlp");
  int calls = 0;
  problem.bind = [&, real = problem.bind](const eval::Views& tensors) {
    eval::BoundCall call = real(tensors);
    call.run = [&, run = call.run](Context& context, Workspace workspace) {
      if (calls++ < first_wrong) run(context, workspace);
    };
    return call;
  };
  Context context = Context::cpu();
  return run_trial(context, problem, problem.cases[0], {.timer = eval::make_timer(context).get()});
}

TEST(Trial, GivesNoTimeForAWrongResult) {
  for (const int first_wrong : {0, 2}) {
    const eval::CaseResult result = time_failing_kernel(first_wrong);
    EXPECT_FALSE(result.passed());
    EXPECT_FALSE(result.timing.has_value());
  }
  EXPECT_TRUE(time_failing_kernel(1000).timing.has_value());
}

TEST(Trial, InputsDependOnlyOnTheSeedAndSurviveMoves) {
  const eval::Problem problem = shrunk("mla_decode");
  const auto result = [&](uint64_t seed, std::initializer_list<int64_t> offsets) {
    eval::Tensors tensors = generate(problem, sizes_of(problem, problem.cases[0]), seed);
    for (const int64_t offset : offsets) {
      for (auto& named : tensors) named.second.move_to(offset);
    }
    return problem.reference(views_of(tensors), eval::Random(0))[0].values.values();
  };
  EXPECT_TRUE(result(1, {}) == result(1, {2048, 256, 1024}));
  EXPECT_FALSE(result(1, {}) == result(2, {}));
}

}  // namespace
}  // namespace solkern::test
