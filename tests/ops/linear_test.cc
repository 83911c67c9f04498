#include "core/views.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

class LinearOp : public OpTest {
 protected:
  LinearArgs make(const NumberFormat& format, const Extents& x, int64_t outputs,
                  bool has_bias = true) {
    Extents shape = x;
    shape[x.rank() - 1] = outputs;
    return {.x = tensor(format.dtype, x),
            .layer = linear(format.dtype, outputs, x[x.rank() - 1], has_bias),
            .precision = format.precision,
            .output = output(format.dtype, shape)};
  }

  void run(const LinearArgs& args) { OpTest::run(solkern::linear, linear_workspace_size, args); }

  void expect_right(const LinearArgs& args, const NumberFormat& format) {
    run(args);
    EXPECT_TRUE(is_close(args.output, reference::linear(args), format.bound))
        << format << " x " << to_string(args.x.shape()) << " to " << last_size(args.output);
  }
};

// The CPU reads the weights in place up to 64 rows, four or six rows at a time.
TEST_P(LinearOp, IsRightAtEveryCountOfRows) {
  for (const NumberFormat& format : formats()) {
    for (const int64_t rows : {1, 2, 3, 4, 5, 7, 13, 17, 32, 33, 64, 65, 100}) {
      if (is_on_cuda() && rows != 1 && rows != 17) continue;
      expect_right(
          make(format, {rows, 1 + random_.below(300)}, 64 + random_.below(70), rows % 2 == 1),
          format);
    }
  }
}

TEST_P(LinearOp, IsRightOverSeveralSpansOfInputs) {
  for (const NumberFormat& format : formats({kHighest, kBfloat16})) {
    for (const int64_t rows : {2, 10}) expect_right(make(format, {rows, 8203}, 67), format);
  }
}

TEST_P(LinearOp, ReadsAnyLayoutAndPackedWeights) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    LinearArgs args = make(kBfloat16, {2, 9, 70}, 75);
    const reference::Array expected = reference::linear(args);
    expect_right(args, kBfloat16);
    args.layer.weight = pack(std::get<Tensor>(args.layer.weight), {});
    fill(args.output, kNaN);
    run(args);
    EXPECT_TRUE(is_close(args.output, expected, kBfloat16.bound));
  }
}

// Scaled operands lose the small channels, which are all that the weight reads.
TEST_P(LinearOp, KeepsSmallChannelsBesideAHugeOneThatNothingReads) {
  const LinearArgs args = make(kHigh, {70, 128}, 64, false);
  fill(only(args.x, 1, 5).sliced(0, 30, 50), 1e14);
  fill(only(std::get<Tensor>(args.layer.weight), 1, 5), 0);
  expect_right(args, kHigh);
}

TEST_P(LinearOp, ANanStaysInItsRow) {
  for (const int64_t rows : {5, 70}) {
    const LinearArgs args = make(kHigh, {rows, 64}, 64);
    fill(only(only(args.x, 0, 3), 1, 9), kNaN);
    run(args);
    for (int64_t row = 0; row < rows; ++row)
      EXPECT_EQ(has_nan(only(args.output, 0, row)), row == 3);
  }
}

TEST_P(LinearOp, Float32MeetsSixteenBitWeightsOnlyOnTheCpu) {
  for (const NumberFormat& format : {kHighest, kHigh}) {
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      for (const int64_t rows : {3, 70}) {
        LinearArgs args = make(format, {rows, 300}, 80);
        args.layer = linear(dtype, 80, 300, true);
        if (is_on_cuda()) {
          EXPECT_TRUE(is_refused([&] { run(args); }, "layer.weight"));
        } else {
          expect_right(args, format);
        }
      }
    }
  }
}

TEST_P(LinearOp, NamesABadArgumentAndTakesNoRows) {
  LinearArgs args = make(kBfloat16, {0, 8}, 8);
  run(args);
  args.layer = linear(DType::float16, 8, 8, false);
  EXPECT_TRUE(is_refused([&] { run(args); }, "linear: layer.weight"));
  args.layer = linear(DType::bfloat16, 9, 8, false);
  EXPECT_TRUE(is_refused([&] { run(args); }, "linear: output"));
}

SOLKERN_ON_EVERY_BACK_END(LinearOp);

}  // namespace
}  // namespace solkern::test
