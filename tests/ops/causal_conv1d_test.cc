// Its pools are tested in state_pool_test.cc.
#include "support/op_test.h"

namespace solkern::test {
namespace {

class CausalConv1d : public OpTest {
 protected:
  CausalConv1dArgs make(DType dtype, const Extents& shape, int64_t width, int64_t state_size) {
    const Extents state = {shape[0], shape[1], state_size};
    return {.x = tensor(dtype, shape),
            .weight = tensor(dtype, {shape[1], width}, weight()),
            .bias = tensor(DType::float32, {shape[1]}),
            .silu = true,
            .initial_state = tensor(dtype, state),
            .output = output(dtype, shape),
            .final_state = output(dtype, state)};
  }

  void run(const CausalConv1dArgs& args) {
    OpTest::run(causal_conv1d, causal_conv1d_workspace_size, args);
  }

  void expect_right(const CausalConv1dArgs& args) {
    SCOPED_TRACE(to_string(args.x.shape()) + to_string(args.weight.shape()));
    run(args);
    const reference::RecurrenceResult expected = reference::causal_conv1d(args);
    EXPECT_TRUE(is_close(args.output.transposed(1, 2), expected.output,
                         args.x.dtype() == DType::float32 ? 1e-5 : 5e-3));
    if (args.final_state.elements() > 0) {
      EXPECT_TRUE(is_close(args.final_state, expected.final_states, 0));
    }
  }
};

TEST_P(CausalConv1d, TakesAnySizesAndOptions) {
  for (int trial = 0; trial < trials(48, 16); ++trial) {
    use_threads(1 + trial % 3);
    const DType dtype = std::array{DType::bfloat16, DType::float16, DType::float32}[trial % 3];
    const int64_t width = 1 + trial % 4;
    const Extents shape = {1 + random_.below(2), 1 + random_.below(300),
                           random_.below(trial % 2 == 0 ? 5 : 90)};
    CausalConv1dArgs args = make(dtype, shape, width, width - 1 + random_.below(14));
    if (trial % 5 == 0) args.initial_state = {};
    if (trial % 5 == 1) args.final_state = {};
    if (trial % 7 < 2) args.bias = {};
    args.silu = trial % 7 < 4;
    expect_right(args);
  }
}

TEST_P(CausalConv1d, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    expect_right(make(DType::bfloat16, {2, 70, 37}, 4, 4));
  }
}

TEST_P(CausalConv1d, KeepsNaNInItsOwnChannelAndWindow) {
  const CausalConv1dArgs args = make(DType::bfloat16, {1, 5, 40}, 2, 3);
  fill(args.initial_state.sliced(2, 0, 2), kNaN);  // Older than the window.
  fill(only(only(args.x, 1, 2), 2, 15), kNaN);
  run(args);
  const std::vector<double> values = values_of(args.output);
  for (size_t i = 0; i < values.size(); ++i)
    EXPECT_EQ(std::isnan(values[i]), i == 95 || i == 96) << i;
}

TEST_P(CausalConv1d, NamesASizePastItsLimits) {
  EXPECT_TRUE(is_refused(
      [&] {
        run(make(DType::float16, {1, 5, 4}, 5, 4));
      },
      "the width of weight must be from 1 to 4, got 5"));
  EXPECT_TRUE(is_refused(
      [&] {
        run(make(DType::float16, {1, 5, 4}, 4, 2));
      },
      "state must be from 3 to 16, got 2"));
}

SOLKERN_ON_EVERY_BACK_END(CausalConv1d);

}  // namespace
}  // namespace solkern::test
