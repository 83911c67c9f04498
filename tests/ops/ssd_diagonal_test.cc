#include <cmath>
#include <numeric>

#include "support/op_test.h"

namespace solkern::test {
namespace {

class SsdDiagonal : public OpTest {
 protected:
  struct Sizes {
    int64_t batch = 1;
    int64_t chunks = 2;
    int64_t length = 64;
    int64_t heads = 4;
    int64_t head_size = 64;
    int64_t groups = 2;
    int64_t state_size = 64;
  };

  SsdDiagonalArgs make(DType dtype, const Sizes& s, const RowFill& decay = uniform(-0.02, 0)) {
    const Extents by_head = {s.batch, s.chunks, s.length, s.heads, s.head_size};
    const Extents by_group = {s.batch, s.chunks, s.length, s.groups, s.state_size};
    return {.x = tensor(dtype, by_head),
            .a = tensor(DType::float32, {s.batch, s.heads, s.chunks, s.length}, decay),
            .b = tensor(dtype, by_group),
            .c = tensor(dtype, by_group),
            .output = output(dtype, by_head)};
  }

  // Each dtype in short chunks, and bfloat16 in longer ones, which Hopper and Blackwell give to a
  // kernel of their own.
  static std::vector<std::pair<DType, int64_t>> dtypes_and_lengths() {
    std::vector<std::pair<DType, int64_t>> all = {{DType::bfloat16, 100}};
    for (const DType dtype : dtypes()) all.emplace_back(dtype, 64);
    return all;
  }

  static double bound(DType dtype) { return dtype == DType::float32 ? 1e-4 : 1e-2; }

  void run(const SsdDiagonalArgs& args) {
    OpTest::run(ssd_diagonal, ssd_diagonal_workspace_size, args);
  }

  void expect_right(const SsdDiagonalArgs& args) {
    run(args);
    EXPECT_TRUE(
        is_close_by_head(args.output, 2, reference::ssd_diagonal(args), bound(args.x.dtype())))
        << to_string(args.x.dtype()) << to_string(args.x.shape()) << to_string(args.b.shape());
  }
};

TEST_P(SsdDiagonal, FollowsTheFormulaAtTheModelsSizes) {
  for (const DType dtype : dtypes()) {
    for (const int64_t length : {64, 128, 256}) {
      for (const int64_t size : {64, 128}) {
        const SsdDiagonalArgs args = make(dtype, {.chunks = 1,
                                                  .length = length,
                                                  .heads = 3,
                                                  .head_size = size,
                                                  .groups = 1,
                                                  .state_size = 192 - size});
        with_every_setting([&] {
          fill(args.output, kNaN);
          expect_right(args);
        });
      }
    }
  }
}

TEST_P(SsdDiagonal, TakesAnySizes) {
  for (int trial = 0; trial < trials(30, 10); ++trial) {
    const int64_t groups = 1 + random_.below(2);
    expect_right(make(dtypes()[trial % dtypes().size()], {.batch = 1 + random_.below(2),
                                                          .length = 1 + random_.below(80),
                                                          .heads = groups * (1 + random_.below(3)),
                                                          .head_size = 1 + random_.below(140),
                                                          .groups = groups,
                                                          .state_size = 1 + random_.below(140)}));
  }
  expect_right(make(DType::bfloat16, {.batch = 0}));
  use_threads(1);
  expect_right(make(
      DType::bfloat16,
      {.chunks = 1, .length = 200, .heads = 7, .head_size = 192, .groups = 1, .state_size = 256}));
}

// On CUDA, blocks then begin and end inside heads, and go on across groups, chunks and batch items.
TEST_P(SsdDiagonal, KeepsItsBitsOnFewMultiprocessors) {
  SsdDiagonalArgs args =
      make(DType::bfloat16,
           {.batch = 2, .length = 113, .heads = 2, .head_size = 192, .state_size = 192});
  fill(only(only(only(only(args.x, 0, 0), 1, 0), 2, 70), 4, 3), kNaN);
  run(args);
  const Tensor side_by_side = std::exchange(args.output, output_like(args.output));
  use_threads(3);
  run(args);
  const auto is_same_in = [&](const auto& part) {
    return is_same(part(args.output), part(side_by_side));
  };
  EXPECT_TRUE(is_same_in([](const Tensor& all) { return all.sliced(2, 0, 70); }));
  EXPECT_TRUE(is_same_in([](const Tensor& all) { return only(all, 1, 1); }));
  fill(only(only(only(only(args.x, 0, 0), 1, 0), 2, 70), 4, 3), 0);
  expect_right(args);
}

// The CPU forms only those parts of C·Bᵀ that a group's heads have needed so far.
TEST_P(SsdDiagonal, ServesAHeadThatRemembersAfterHeadsThatForget) {
  use_threads(1);
  for (const DType dtype : dtypes()) {
    const SsdDiagonalArgs args = make(dtype, {.length = 128, .groups = 1});
    for (const auto& [head, step] : {std::pair{0, -30.0}, {1, -2.0}, {3, -5.0}})
      fill(only(args.a, 1, head), step);
    expect_right(args);
  }
}

TEST_P(SsdDiagonal, KeepsSmallStepsThatFollowAHugeDecay) {
  for (const auto& [dtype, length] : dtypes_and_lengths()) {
    for (const double step : {-3e4, -1e9, -kInfinity}) {
      const SsdDiagonalArgs args = make(dtype, {.length = length}, uniform(-0.3, 0));
      fill(only(args.a, 3, 7), step);
      expect_right(args);
      fill(only(args.a, 3, 30), 0.5);
      expect_right(args);
    }
    expect_right(make(dtype, {.length = length}, uniform(-1e4, 0)));
  }
}

TEST_P(SsdDiagonal, KeepsAHugeTokenThatHasAlmostDecayed) {
  const SsdDiagonalArgs args = make(DType::bfloat16, {.length = 70}, constant(-2));
  fill(only(args.x, 2, 9), 1e30);  // After 32 steps it is still 160 times the rest.
  run(args);
  const std::vector<double> later = values_of(only(args.output, 2, 9 + 32));
  EXPECT_GT(std::inner_product(later.begin(), later.end(), later.begin(), 0.0) / std::ssize(later),
            1e5);
}

// C·Bᵀ passes float16's range, or falls below it, while the output stays within it.
TEST_P(SsdDiagonal, TakesScoresOfAnySize) {
  for (const auto& [dtype, length] : dtypes_and_lengths()) {
    for (const auto& [of_b_and_c, of_x] : {std::pair{300.0, 1e-3}, {3e-4, 1e4}}) {
      const SsdDiagonalArgs args =
          make(dtype, {.chunks = 1, .length = length, .heads = 1, .groups = 1});
      multiply(args.b, of_b_and_c);
      multiply(args.c, of_b_and_c);
      multiply(args.x, of_x);
      expect_right(args);
    }
  }
}

TEST_P(SsdDiagonal, FollowsRisingDecay) {
  for (const auto& [dtype, length] : dtypes_and_lengths()) {
    expect_right(make(dtype, {.length = length}, uniform(0, 0.1)));
    // A product of the steps would underflow here, and never come back.
    const SsdDiagonalArgs args = make(dtype, {.length = length});
    fill(args.a.sliced(3, 10, 12), -44);
    fill(args.a.sliced(3, 12, 14), 44);
    fill(args.b.sliced(2, 10, 14), 0);  // These would reach later tokens with a factor of e^44.
    fill(only(args.a, 3, 14), 0);
    expect_right(args);
  }
}

// Each head's steps start to rise at a token of its own, after a decay that underflows.
TEST_P(SsdDiagonal, FollowsARiseThatStartsLateInALongChunk) {
  for (const DType dtype : dtypes()) {
    for (const int64_t length : {128, 250}) {
      const SsdDiagonalArgs args =
          make(dtype, {.chunks = 1, .length = length, .heads = 2, .groups = 1});
      for (int64_t head = 0; head < 2; ++head) {
        const int64_t rise = head == 0 ? 37 : length - 16;
        const Tensor steps = only(args.a, 1, head);
        fill(steps.sliced(3, rise - 7, rise), -12);
        fill(steps.sliced(3, rise, rise + 7), 12);
        fill(args.b.sliced(2, rise - 7, rise + 7), 0);  // They would reach later tokens as e^84.
      }
      expect_right(args);
    }
  }
}

TEST_P(SsdDiagonal, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const auto& [dtype, length] : dtypes_and_lengths())
      expect_right(make(dtype, {.length = length}));
  }
  const SsdDiagonalArgs args = make(DType::bfloat16, {});
  SsdDiagonalArgs strided = args;
  strided.output = output_like(args.output);
  copy(strided.x = repeated(args.x, 4), args.x);
  copy(strided.a = repeated(args.a, 3), args.a);
  copy(strided.b = repeated(args.b, 3), args.b);
  run(args);
  run(strided);
  EXPECT_TRUE(is_same(strided.output, args.output));
}

TEST_P(SsdDiagonal, TakesMoreThan65535Heads) {
  expect_right(make(
      DType::bfloat16,
      {.batch = 2100, .chunks = 1, .length = 2, .heads = 32, .head_size = 4, .state_size = 4}));
}

TEST_P(SsdDiagonal, KeepsNaNInItsOwnChunkAndHead) {
  for (const auto& [dtype, length] : dtypes_and_lengths()) {
    SsdDiagonalArgs args = make(dtype, {.length = length - 3});
    run(args);
    const Tensor clean = std::exchange(args.output, output_like(args.output));
    fill(only(only(args.x, 1, 0), 3, 0), kNaN);
    fill(only(only(only(args.a, 2, 1), 1, 2), 3, 5), kNaN);
    run(args);
    for (int64_t chunk = 0; chunk < 2; ++chunk) {
      for (int64_t head = 0; head < 4; ++head) {
        const auto of_head = [&](const Tensor& all) { return only(only(all, 1, chunk), 3, head); };
        EXPECT_TRUE(head == 2 * chunk ? has_nan(of_head(args.output))
                                      : is_same(of_head(args.output), of_head(clean)));
      }
    }
  }
}

// Each chunk is spoiled from a token of its own on.
TEST_P(SsdDiagonal, KeepsNaNAndInfinityFromEarlierTokens) {
  for (const auto& [dtype, length] : dtypes_and_lengths()) {
    const std::array<int64_t, 3> firsts = {1, 11, length - 26};
    for (int input = 0; input < 4; ++input) {
      for (const double poison : kNotFinite) {
        const SsdDiagonalArgs args =
            make(dtype, {.chunks = 3, .length = length, .heads = 1, .groups = 1});
        const Tensor a_by_tokens = args.a.transposed(1, 2).transposed(2, 3);
        const Tensor spoiled = std::array{args.x, a_by_tokens, args.b, args.c}[input];
        for (int64_t n = 0; n < 3; ++n)
          fill(only(spoiled, 1, n).sliced(2, firsts[n], length), poison);
        run(args);
        for (int64_t n = 0; n < 3; ++n) {
          SCOPED_TRACE(format_text("{}, {} from token {}", to_string(dtype), poison, firsts[n]));
          const auto earlier = [&](const Tensor& all) {
            return only(all, 1, n).sliced(2, 0, firsts[n]);
          };
          const reference::Array expected =
              reference::ssd_diagonal({.x = earlier(args.x),
                                       .a = only(args.a, 2, n).sliced(3, 0, firsts[n]),
                                       .b = earlier(args.b),
                                       .c = earlier(args.c)});
          EXPECT_TRUE(is_close_by_head(earlier(args.output), 2, expected, bound(dtype)));
          EXPECT_TRUE(!std::isnan(poison) || has_nan(only(only(args.output, 1, n), 2, firsts[n])));
        }
      }
    }
  }
}

// On CUDA not even their rounding changes. Each head has one element spoiled, of x or of `a`.
TEST_P(SsdDiagonal, KeepsEarlierTokensOfALongChunkFromOneBadElement) {
  for (const DType dtype : dtypes()) {
    for (const int64_t length : {128, 256}) {
      SsdDiagonalArgs args = make(dtype, {.chunks = 1, .length = length, .heads = 3, .groups = 1});
      run(args);
      const Tensor clean = std::exchange(args.output, output_like(args.output));
      const std::array<int64_t, 3> firsts = {27, length - 20, length - 7};
      fill(only(only(only(args.x, 3, 0), 2, firsts[0]), 4, 41), kNaN);
      fill(only(only(only(args.x, 3, 1), 2, firsts[1]), 4, 2), -kInfinity);
      fill(only(only(args.a, 1, 2), 3, firsts[2]), kInfinity);
      run(args);
      for (int64_t head = 0; head < 3; ++head) {
        const auto earlier = [&](const Tensor& all) {
          return only(all, 3, head).sliced(2, 0, firsts[head]);
        };
        EXPECT_TRUE(is_on_cuda()
                        ? is_same(earlier(args.output), earlier(clean))
                        : is_close_by_head(earlier(args.output), 2,
                                           reference::read_all(earlier(clean)), bound(dtype)));
      }
      for (int64_t token = firsts[0]; token < length; ++token) {
        EXPECT_TRUE(has_nan(only(only(only(args.output, 3, 0), 2, token), 4, 41))) << token;
      }
    }
  }
}

TEST_P(SsdDiagonal, RefusesBadArguments) {
  SsdDiagonalArgs args = make(DType::float16, {});
  args.a = args.a.transposed(1, 2);
  EXPECT_TRUE(is_refused([&] { run(args); }, "a must have shape [1, 4, 2, 64], got [1, 2, 4, 64]"));
  EXPECT_TRUE(is_refused([&] { run(make(DType::float16, {.groups = 3})); }, "the groups of b (3)"));
  EXPECT_TRUE(is_refused([&] { run(make(DType::float16, {.length = 257})); }, "1 to 256, got 257"));
}

SOLKERN_ON_EVERY_BACK_END(SsdDiagonal);

}  // namespace
}  // namespace solkern::test
