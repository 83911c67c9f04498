#include "support/op_test.h"

namespace solkern::test {
namespace {

class GatedExperts : public OpTest {
 protected:
  static constexpr int64_t kExperts = 40;

  // Expert 0 is most tokens' first choice, the last few have none, and some choices are empty.
  GatedExpertsArgs make(const NumberFormat& format, int64_t tokens, int64_t choices = 3,
                        int64_t width = 70) {
    const int64_t hidden = width / 2 + 33;
    const Tensor joint = tensor(format.dtype, {kExperts, 2 * hidden, width}, weight());
    const RowFill route = [](eval::Random& random, reference::Row row) {
      for (double& expert : row) expert = static_cast<double>(random.below(kExperts - 3) - 1);
      if (!row.empty() && random.below(4) > 0) row[0] = 0;
    };
    return {.x = tensor(format.dtype, {tokens, width}),
            .gate = joint.sliced(1, 0, hidden),
            .up = joint.sliced(1, hidden, 2 * hidden),
            .down = tensor(format.dtype, {kExperts, width + 5, hidden}, weight()),
            .expert_indices =
                tensor(tokens % 2 == 0 ? DType::int32 : DType::int64, {tokens, choices}, route),
            .expert_weights = tensor(DType::bfloat16, {tokens, choices}, uniform(0.1, 1)),
            .activation = tokens % 2 == 0 ? Activation::silu : Activation::gelu_tanh,
            .precision = format.precision,
            .output = output(format.dtype, {tokens, width + 5})};
  }

  void run(const GatedExpertsArgs& args) {
    OpTest::run(gated_experts, gated_experts_workspace_size, args);
  }

  void expect_right(const GatedExpertsArgs& args, const NumberFormat& format) {
    run(args);
    EXPECT_TRUE(is_close(args.output, reference::gated_experts(args), format.bound))
        << format << " x " << to_string(args.x.shape());
  }
};

TEST_P(GatedExperts, IsRightForUnevenGroups) {
  for (const NumberFormat& format : formats()) {
    for (const int64_t tokens : {1, 10, 301}) expect_right(make(format, tokens), format);
  }
}

// Expert 0 alone has more choices than a wave.
TEST_P(GatedExperts, IsRightOverSeveralWaves) {
  expect_right(make(kHighest, 6400, 2, 8), kHighest);
}

TEST_P(GatedExperts, ReadsAnyLayout) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    expect_right(make(kBfloat16, 9), kBfloat16);
  }
}

TEST_P(GatedExperts, GivesTheSameBitsOnAnyThreads) {
  GatedExpertsArgs args = make(kBfloat16, 150);
  run(args);
  const Tensor first = args.output;
  for (const int threads : {1, 2, 16}) {
    use_threads(threads);
    args.output = output_like(first);
    run(args);
    EXPECT_TRUE(is_same(args.output, first));
  }
}

TEST_P(GatedExperts, ANanReachesOnlyTheTokensThatUseIt) {
  const GatedExpertsArgs args = make(kBfloat16, 100);
  fill(only(args.down, 0, kExperts - 1), kNaN);
  fill(only(args.x, 0, 7), kNaN);
  fill(only(args.expert_indices, 0, 7), 0);
  fill(only(args.expert_indices, 0, 8), -1);
  fill(only(args.expert_weights, 0, 8), kNaN);
  run(args);
  for (int64_t token = 0; token < 100; ++token)
    EXPECT_EQ(has_nan(only(args.output, 0, token)), token == 7);
}

TEST_P(GatedExperts, TakesNoTokensAndNoChoices) {
  run(make(kHighest, 0));
  const GatedExpertsArgs args = make(kHighest, 2, 0);
  run(args);
  EXPECT_EQ(values_of(args.output), std::vector<double>(args.output.elements(), 0));
}

TEST_P(GatedExperts, RefusesAnExpertThatIsNotThereBeforeWriting) {
  const GatedExpertsArgs args = make(kHighest, 4);
  fill(only(only(args.expert_indices, 0, 3), 1, 1), kExperts);
  EXPECT_TRUE(is_refused([&] { run(args); }, "below the 40 experts, got 40 at [3, 1]"));
  EXPECT_TRUE(has_nan(only(args.output, 0, 0)));
}

SOLKERN_ON_EVERY_CPU(GatedExperts);

class GatedExpertsOnCuda : public GatedExperts {};

TEST_P(GatedExpertsOnCuda, IsRefusedByName) {
  EXPECT_TRUE(is_refused([&] { run(make(kBfloat16, 1)); }, "gated_experts: it has no CUDA kernel"));
}

SOLKERN_ON_CUDA(GatedExpertsOnCuda);

}  // namespace
}  // namespace solkern::test
