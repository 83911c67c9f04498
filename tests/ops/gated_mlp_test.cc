#include "core/views.h"
#include "problems/gpu.h"
#include "support/hard_operands.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

constexpr int64_t kFewTokens = 16;  // Up to here, CUDA has a main loop of its own.

Tensor weight_of(const Linear& layer) { return std::get<Tensor>(layer.weight); }

class GatedMlp : public OpTest {
 protected:
  struct Sizes {
    int64_t tokens = 66;  // Too many for either back end to read the weights in place.
    int64_t width = 256;
    int64_t hidden = 320;
    int64_t outputs = 64;
    bool has_biases = false;
  };

  GatedMlpArgs make(const NumberFormat& format, const Sizes& s) {
    return {.x = tensor(format.dtype, {s.tokens, s.width}),
            .gate = linear(format.dtype, s.hidden, s.width, s.has_biases),
            .up = linear(format.dtype, s.hidden, s.width, s.has_biases),
            .down = linear(format.dtype, s.outputs, s.hidden, s.has_biases),
            .precision = format.precision,
            .output = output(format.dtype, {s.tokens, s.outputs})};
  }

  GatedMlpArgs packed(GatedMlpArgs args) {
    for (Linear* layer : {&args.gate, &args.up, &args.down}) {
      layer->weight = pack(weight_of(*layer), args.precision);
    }
    return args;
  }

  void run(const GatedMlpArgs& args) { OpTest::run(gated_mlp, gated_mlp_workspace_size, args); }

  // With the weights as they are, and packed. `amplification` is how much the formula itself
  // magnifies an operand's rounding in the worst row.
  void expect_right(const GatedMlpArgs& args, const NumberFormat& format,
                    double amplification = 1) {
    SCOPED_TRACE(testing::Message() << format << " x " << to_string(args.x.shape()) << " down "
                                    << to_string(weight_of(args.down).shape()));
    const reference::Array expected =
        reference::gated_mlp(args, reference::consecutive(0, row_count(args.x)));
    with_every_float32_operand(args, [&] {
      for (const bool packs : {false, true}) {
        SCOPED_TRACE(packs ? "packed" : "plain");
        fill(args.output, kNaN);
        run(packs ? packed(args) : args);
        EXPECT_TRUE(is_close(args.output, expected, amplification * format.bound));
        EXPECT_TRUE(is_close_as_a_whole(args.output, expected, format.bound));
      }
    });
  }

  // On CUDA, few tokens meet float32 weights in place. Then `test` is also called with them
  // converted.
  void with_every_float32_operand(const GatedMlpArgs& args, const std::function<void()>& test) {
    test();
    if (!is_on_cuda() || args.x.dtype() != DType::float32 || row_count(args.x) > kFewTokens) return;
    SCOPED_TRACE("converted");
    cuda::Tuning& tuning = eval::gpu_of(context_)->tuning;
    const cuda::Tuning as_it_was = tuning;
    tuning.force("float32_operands=converted");
    test();
    tuning = as_it_was;
  }

  void expect_right_with_every_setting(const GatedMlpArgs& args, const NumberFormat& format) {
    const int64_t tokens = row_count(args.x);
    const reference::Array expected = reference::gated_mlp(args, reference::consecutive(0, tokens));
    with_every_setting([&] {
      fill(args.output, kNaN);
      run(args);
      EXPECT_TRUE(is_close(args.output, expected, format.bound)) << format << tokens;
    });
  }
};

TEST_P(GatedMlp, TakesAnySizesAndActivation) {
  for (int trial = 0; trial < trials(36, 12); ++trial) {
    use_threads(1 + trial % 5);
    const NumberFormat format = formats()[trial % formats().size()];
    GatedMlpArgs args = make(format, {.tokens = 1 + random_.below(trial % 3 == 0 ? 10 : 210),
                                      .width = 1 + random_.below(300),
                                      .hidden = 1 + random_.below(600),
                                      .outputs = 1 + random_.below(300),
                                      .has_biases = random_.below(2) == 0});
    args.activation = static_cast<Activation>(random_.below(3));
    expect_right(args, format);
  }
}

TEST_P(GatedMlp, IsRightInEveryConfiguration) {
  for (const NumberFormat& format : formats()) {
    with_every_setting([&] {
      expect_right(
          make(format,
               {.tokens = 140, .width = 264, .hidden = 136, .outputs = 264, .has_biases = true}),
          format);
    });
  }
}

// Whole groups of outputs, as TMA needs, in tiles that are all ragged. With two multiprocessors one
// pair of blocks takes every tile. With many, the inputs are split.
TEST_P(GatedMlp, IsRightWithEveryMainLoop) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const int tokens : {270, 20}) {
      use_threads(tokens == 270 ? 2 : 64);
      expect_right_with_every_setting(
          make(format,
               {.tokens = tokens, .width = 72, .hidden = 416, .outputs = 272, .has_biases = true}),
          format);
    }
  }
}

// One pair of blocks takes all tiles of the widest kind. `gate` has fewer slices than the ring has
// stages and `down` more, and the last tile of each lacks its second part.
TEST_P(GatedMlp, IsRightInWideTilesWithEveryMainLoop) {
  use_threads(2);
  expect_right_with_every_setting(
      make(kFloat16,
           {.tokens = 20, .width = 72, .hidden = 352, .outputs = 528, .has_biases = true}),
      kFloat16);
}

// With two multiprocessors a block has several tiles, of which the last is ragged, and more pieces
// than stages. With many, it has a part of one tile, and the inputs can be split.
TEST_P(GatedMlp, IsRightForFewTokensWithEveryMainLoop) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    use_threads(2);
    expect_right_with_every_setting(make(format, {.tokens = kFewTokens,
                                                  .width = 1096,
                                                  .hidden = 104,
                                                  .outputs = 152,
                                                  .has_biases = true}),
                                    format);
    use_threads(24);
    expect_right_with_every_setting(
        make(format, {.tokens = 1, .width = 40, .hidden = 600, .outputs = 72, .has_biases = true}),
        format);
  }
}

TEST_P(GatedMlp, TakesEveryCountOfFewTokens) {
  use_threads(3);
  for (int64_t tokens = 1; tokens <= kFewTokens + 1; ++tokens) {
    const NumberFormat format = formats()[tokens % formats().size()];
    expect_right(make(format, {.tokens = tokens,
                               .width = 64 + random_.below(600),
                               .hidden = 64 + random_.below(100),
                               .outputs = 64 + random_.below(200),
                               .has_biases = tokens % 2 == 0}),
                 format);
  }
}

TEST_P(GatedMlp, TakesAWidthThatIsNoMultipleOfEight) {
  for (const NumberFormat& format : formats()) {
    for (const int64_t tokens : {1, 13}) {
      expect_right(make(format, {.tokens = tokens, .width = 72, .hidden = 3420}), format);
    }
  }
}

TEST_P(GatedMlp, TakesNoTokensAndMoreThan65535) {
  for (const int64_t tokens : {0, 66000}) {
    expect_right(make(kHigh, {.tokens = tokens, .width = 8, .hidden = 8, .outputs = 4}), kHigh);
  }
}

TEST_P(GatedMlp, HasAccurateActivationsEverywhere) {
  // On CUDA the hidden value is rounded to float16, within a range that its bound x sets.
  const double relative = is_on_cuda() ? 1e-3 : 3e-6;
  for (const Activation activation : {Activation::silu, Activation::gelu, Activation::gelu_tanh}) {
    for (const double x :
         {-1e4, -40.0, -3.5, -1.0, -1e-3, 0.0, 1e-10, 0.7, 2.5, 6.0, 100.0, 1e10}) {
      GatedMlpArgs args = make(kHighest, {.tokens = 1, .width = 1, .hidden = 1, .outputs = 1});
      args.activation = activation;
      fill(args.x, 1);
      fill(weight_of(args.gate), x);
      fill(weight_of(args.up), 1);
      fill(weight_of(args.down), 1);
      run(args);
      const double expected = reference::gated_mlp(args, reference::consecutive(0, 1))[0][0];
      EXPECT_NEAR(values_of(args.output)[0], expected,
                  relative * std::abs(expected) + (is_on_cuda() ? 1e-7 * std::abs(x) : 1e-30))
          << x;
    }
  }
}

// Models scale channels up in the activations and as far down in the weights, or the reverse.
TEST_P(GatedMlp, IsAccurateWithOutlierChannels) {
  for (const int64_t channels : {1, 4, 12, 40, 128}) {
    for (const double factor : {1e-3, 8.0, 25.0, 60.0, 1e3, 1e6}) {
      SCOPED_TRACE(format_text("{} channels by {}", channels, factor));
      const GatedMlpArgs args = make(kHigh, {.tokens = 12, .hidden = 256});
      multiply(args.x.sliced(1, 0, channels), factor);
      multiply(weight_of(args.gate).sliced(1, 0, channels), 1 / factor);
      multiply(weight_of(args.up).sliced(1, 0, channels), 1 / factor);
      multiply(weight_of(args.up).sliced(0, 0, channels), factor);
      multiply(weight_of(args.down).sliced(1, 0, channels), 1 / factor);
      expect_right(args, kHigh);
    }
  }
}

// Half the hidden units have zero weights on the large channels, and `down` reads only those units.
TEST_P(GatedMlp, IsAccurateInUnitsThatReadOnlySmallChannels) {
  for (const NumberFormat& format : formats()) {
    for (const auto& [every, factor] : {std::pair{2, 30.0}, {8, 100.0}, {8, 1e3}, {4, 1e4}}) {
      // Past this, the other units overflow float16 in PyTorch too.
      if (format.dtype == DType::float16 && factor > 30) continue;
      SCOPED_TRACE(format_text("one channel in {} by {}", every, factor));
      const GatedMlpArgs args = make(format, {.tokens = 12, .hidden = 256});
      for (int64_t channel = 0; channel < 256; channel += every) {
        multiply(only(args.x, 1, channel), factor);
        for (int64_t unit = 0; unit < 256; unit += 2) {
          for (const Linear& layer : {args.gate, args.up}) {
            fill(only(only(weight_of(layer), 0, unit), 1, channel), 0);
          }
        }
      }
      for (int64_t unit = 1; unit < 256; unit += 2) fill(only(weight_of(args.down), 1, unit), 0);
      expect_right(args, format);
    }
  }
}

// The same with the operands' roles exchanged.
TEST_P(GatedMlp, IsAccurateInRowsThatMeetOnlySmallWeights) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const double factor : {30.0, 1e3, 1e4}) {
      const GatedMlpArgs args = make(format, {.tokens = 12, .hidden = 256});
      for (int64_t channel = 0; channel < 256; channel += 4) {
        for (const Linear& layer : {args.gate, args.up}) {
          multiply(only(weight_of(layer), 1, channel), factor);
        }
        fill(only(args.x, 1, channel), 0);
      }
      expect_right(args, format);
    }
  }
}

// Each large channel of x, gate, up or the hidden row meets only small values in the other operand.
// The factors run from those that float16 holds to those that it flushes to zero.
TEST_P(GatedMlp, IsAccurateWithChannelsOfAnySize) {
  for (int trial = 0; trial < 24; ++trial) {
    use_threads(trial % 2 == 0 ? 1 : 64);  // On CUDA, `down` is then whole or split.
    GatedMlpArgs args = make(kHigh, {.tokens = 9, .width = 44, .hidden = 530, .has_biases = true});
    args.activation = static_cast<Activation>(trial % 3);
    const auto factor = [&] { return std::ldexp(1, (trial % 4 < 2 ? 1 : -1) * 2 * trial); };
    const int64_t channels = 1 + random_.below(30);
    if (trial % 3 != 0) {
      multiply(args.x.sliced(1, 0, channels), factor());
      for (const Linear& layer : {args.gate, args.up}) {
        multiply(weight_of(layer).sliced(1, 0, channels), 1 / factor());
      }
    } else {
      multiply(weight_of(args.up).sliced(0, 0, channels), factor());
      multiply(args.up.bias.sliced(0, 0, channels), factor());
      multiply(weight_of(args.down).sliced(1, 0, channels), 1 / factor());
    }
    SCOPED_TRACE(trial);
    expect_right(args, kHigh);
  }
}

TEST_P(GatedMlp, KeepsAnOutliersFallbackInItsOwnRow) {
  GatedMlpArgs args = make(kHigh, {.tokens = 43, .width = 64});
  for (const Linear& layer : {args.gate, args.up}) fill(only(weight_of(layer), 1, 5), 0);
  run(args);
  const Tensor before = std::exchange(args.output, output_like(args.output));
  for (const int64_t row : {0, 3, 42}) fill(only(only(args.x, 0, row), 1, 5), 1e9);
  expect_right(args, kHigh);
  run(args);
  EXPECT_TRUE(is_same(args.output.sliced(0, 4, 42), before.sliced(0, 4, 42)));
}

// On CUDA a warp converts a row of up to 1,280 columns, and a block keeps one of up to 5,120.
TEST_P(GatedMlp, TakesLongRows) {
  for (const int64_t width : {1280, 1288, 5120, 5128}) {
    expect_right(make(kHigh, {.tokens = 5, .width = width, .hidden = 16}), kHigh);
  }
}

TEST_P(GatedMlp, IsAccurateInASmallRowBesideALargeOne) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    const GatedMlpArgs args = make(format, {.tokens = 12});
    multiply(only(args.x, 0, 3), 1e-8);
    multiply(only(args.x, 0, 4), 1e8);
    expect_right(args, format);
  }
}

// Peaks as high as int16 still takes. Paired products add channel 0 of one to channel 2 of the
// other.
TEST_P(GatedMlp, IsAccurateWherePeaksOfInputsAndWeightsMissEachOther) {
  for (const double peak : {10.0, 30.0, 60.0}) {
    const GatedMlpArgs args = make(kHigh, {.tokens = 12});
    fill(only(args.x, 1, 0), peak);
    for (const Linear& layer : {args.gate, args.up}) fill(only(weight_of(layer), 1, 2), peak / 16);
    // Where all gates are far below zero, SiLU turns their absolute error into a relative one.
    expect_right(args, kHigh, is_on_cuda() ? 2 : 1);
  }
}

TEST_P(GatedMlp, KeepsItsRelativeAccuracyAtAnyScale) {
  for (const double factor : {1e5, 1e-7, 1e20, 1e-20}) {
    GatedMlpArgs args = make(kHigh, {});
    multiply(args.x, factor);
    if (factor != 1e5 && factor != 1e-7) {
      for (const Linear& layer : {args.gate, args.up}) multiply(weight_of(layer), 1 / factor);
    }
    expect_right(args, kHigh);
    args.x = args.x.sliced(0, 0, 2);
    args.output = output(DType::float32, {2, 64});
    expect_right(args, kHigh);
  }
}

TEST_P(GatedMlp, TakesTheLargestFloat) {
  const GatedMlpArgs args = make(kHigh, {.tokens = 2, .width = 64, .hidden = 64});
  fill(only(args.x, 1, 7), std::numeric_limits<float>::max());
  for (const Linear& layer : {args.gate, args.up}) multiply(only(weight_of(layer), 1, 7), 1e-30);
  expect_right(args, kHigh);
}

TEST_P(GatedMlp, CannotOverflowItsSums) {
  const GatedMlpArgs args = make(kHigh, {});
  fill(args.x, -1);
  for (const Linear& layer : {args.gate, args.up, args.down}) fill(weight_of(layer), -0.01);
  fill(only(args.x, 0, 3), 0);
  expect_right(args, kHigh);
}

TEST_P(GatedMlp, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const NumberFormat& format : formats()) {
      for (const int64_t tokens : {3, 20}) {
        expect_right(
            make(format, {.tokens = tokens, .width = 64, .hidden = 70, .has_biases = true}),
            format);
      }
    }
  }
  GatedMlpArgs args = make(kHigh, {.has_biases = true});
  args.x = repeated(tensor(DType::float32, {2, 3, 4, 256}), 1).transposed(0, 2);
  args.up = {repeated(weight_of(args.up), 0), repeated(args.up.bias, 0)};
  args.output = output(DType::float32, {4, 3, 2, 64});
  // All of a row's `up` is one dot product, which may cancel.
  expect_right(args, kHigh, is_on_cuda() ? 2 : 1);
}

TEST_P(GatedMlp, KeepsNaNInItsOwnRow) {
  for (const NumberFormat& format : formats()) {
    for (const double poison : {kNaN, kInfinity}) {
      for (const int64_t tokens : {3, 20}) {
        GatedMlpArgs args = make(format, {.tokens = tokens});
        run(args);
        const Tensor clean = std::exchange(args.output, output_like(args.output));
        fill(only(only(args.x, 0, 0), 1, 100), poison);
        run(args);
        EXPECT_TRUE(has_nan(only(args.output, 0, 0))) << format;
        EXPECT_TRUE(is_same(args.output.sliced(0, 1, tokens), clean.sliced(0, 1, tokens)))
            << format;
      }
    }
  }
}

TEST_P(GatedMlp, KeepsAWeightsNaNInItsOwnColumn) {
  for (const int64_t tokens : {3, 20}) {
    const GatedMlpArgs args = make(kHigh, {.tokens = tokens});
    fill(only(only(weight_of(args.down), 0, 0), 1, 9), kNaN);
    run(args);
    EXPECT_TRUE(has_nan(only(args.output, 1, 0)));
    EXPECT_FALSE(has_nan(args.output.sliced(1, 1, 64)));
  }
}

TEST_P(GatedMlp, SeesChangedWeightsUnlessTheyWerePacked) {
  const GatedMlpArgs args = make(kHigh, {.tokens = 100});
  GatedMlpArgs frozen = packed(args);
  frozen.output = output_like(args.output);
  run(args);
  multiply(weight_of(args.down), -1);
  run(frozen);
  EXPECT_TRUE(is_same(frozen.output, args.output));
  run(args);
  multiply(args.output, -1);
  EXPECT_TRUE(is_same(frozen.output, args.output));
}

TEST_P(GatedMlp, RefusesBadArguments) {
  const auto refuses = [&](const std::string& text, const auto& spoil) {
    GatedMlpArgs args = make(kHigh, {});
    spoil(args);
    EXPECT_TRUE(is_refused([&] { run(args); }, text));
  };
  refuses("gated_mlp: down.weight must have shape [any, 320], got [320, 256]",
          [](auto& a) { a.down = a.up; });
  refuses("up.bias must have shape [320], got [3]",
          [&](auto& a) { a.up.bias = tensor(DType::float32, {3}); });
  refuses("gate.weight must have dtype float32, got bfloat16",
          [&](auto& a) { a.gate = linear(DType::bfloat16, 320, 256, false); });
  refuses("gate.weight must not be empty",
          [&](auto& a) { a.gate = linear(DType::float32, 0, 256, false); });
  refuses(is_on_cuda() ? "precision must be high or unset for float32 on CUDA, got highest"
                       : "at precision highest, got " + GetParam() + " at precision high",
          [&](auto& a) {
            a = packed(a);
            a.precision = Precision::highest;
          });
  if (is_on_cuda()) {
    Context cpu = Context::cpu();
    refuses("up.weight must be packed on cuda:0, got cpu",
            [&](auto& a) { a.up.weight = pack_weight(cpu, weight_of(a.up), a.precision); });
  }
}

SOLKERN_ON_EVERY_BACK_END(GatedMlp);

class GatedMlpOnCuda : public GatedMlp {};

// Two pairs of blocks have three tiles of 128 hidden units, of which the last is ragged.
TEST_P(GatedMlpOnCuda, KeepsAllBlocksBusyInTheLastRound) {
  use_threads(4);
  cuda::Gpu& gpu = *eval::gpu_of(context_);
  const bool is_hopper = gpu.device.architecture == "sm_90";
  if (!is_hopper && gpu.device.architecture != "sm_100")
    GTEST_SKIP() << "it has no pairs of blocks";
  gpu.tuning.force(is_hopper ? "gated_tile=wgmma256" : "gated_tile=tcgen256");
  expect_right(make(kBfloat16, {.width = 1664, .hidden = 352, .has_biases = true}), kBfloat16);
  EXPECT_NE(gpu.tuning.describe().find("gated_tail_tile"), std::string::npos);
}

SOLKERN_ON_CUDA(GatedMlpOnCuda);

class GatedMlpOnCpu : public GatedMlp {};

// The gate is a constant 32 and `down` divides by it, so the output is x·upᵀ.
TEST_P(GatedMlpOnCpu, HasTf32sErrorOnHardOperands) {
  constexpr int64_t kRows = 13;
  constexpr int64_t kOutputs = 72;
  for (int trial = 0; trial < 120; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t width = 1 + random_.below(700);
    const int64_t period = int64_t{1} << random_.below(3) * 3;
    const GatedMlpArgs args{
        .x = tensor(DType::float32, {kRows, width}, hard_operand(random_, period)),
        .gate = {tensor(DType::float32, {kOutputs, width}, constant(0)),
                 tensor(DType::float32, {kOutputs}, constant(32))},
        .up = {tensor(DType::float32, {kOutputs, width}, hard_operand(random_, period))},
        .down = {tensor(DType::float32, {kOutputs, kOutputs}, scaled(1.0 / 32, identity()))},
        .precision = Precision::high,
        .output = output(DType::float32, {kRows, kOutputs})};
    run(trial % 2 == 0 ? args : packed(args));
    const std::vector<double> x = values_of(args.x);
    const std::vector<double> up = values_of(weight_of(args.up));
    const std::vector<double> actual = values_of(args.output);
    for (int64_t row = 0; row < kRows; ++row) {
      double squared_error = 0;
      double squared_norm = 0;
      for (int64_t column = 0; column < kOutputs; ++column) {
        double sum = 0;
        double magnitudes = 0;
        double squares = 0;
        for (int64_t i = 0; i < width; ++i) {
          const double term = x[row * width + i] * up[column * width + i];
          sum += term;
          magnitudes += std::abs(term);
          squares += term * term;
        }
        const double error = actual[row * kOutputs + column] - sum;
        // Three times the standard deviation that the kernel allows.
        ASSERT_LE(std::abs(error), 3e-3 * magnitudes) << row << ", " << column;
        squared_error += error * error;
        squared_norm += std::max(sum * sum, squares);  // An output may cancel by chance.
      }
      ASSERT_LE(std::sqrt(squared_error), kHigh.bound * std::sqrt(squared_norm)) << row;
    }
  }
}

// Only the output is rounded, so nearly all of it is the nearest value to the right one. int16
// would miss that in a third of the elements. The weights were packed with no precision.
TEST_P(GatedMlpOnCpu, UsesNoInt16AtHighestFor16BitTensors) {
  for (const NumberFormat& format : {kFloat16, kBfloat16}) {
    // Its native products take the hidden layer as bfloat16, at any precision.
    if (format.dtype == DType::bfloat16 && GetParam() == "avx512_bf16") continue;
    const GatedMlpArgs plain = make(format, {.tokens = 40});
    const std::vector<double> right =
        reference::gated_mlp(plain, reference::consecutive(0, 40)).values();
    const Tensor nearest = output_like(plain.output);
    size_t next = 0;
    transform(nearest, [&](double) { return right[next++]; });
    const std::vector<double> expected = values_of(nearest);
    for (GatedMlpArgs args : {plain, packed(plain)}) {
      args.precision = Precision::highest;
      run(args);
      const std::vector<double> actual = values_of(args.output);
      size_t others = 0;
      for (size_t i = 0; i < actual.size(); ++i) others += actual[i] != expected[i] ? 1 : 0;
      EXPECT_LT(others, actual.size() / 50) << format;
    }
  }
}

TEST_P(GatedMlpOnCpu, ServesEveryPrecisionFromOnePacked16BitWeight) {
  constexpr std::array<std::optional<Precision>, 3> kPrecisions = {std::nullopt, Precision::high,
                                                                   Precision::highest};
  for (const NumberFormat& format : {kFloat16, kBfloat16}) {
    GatedMlpArgs args = make(format, {});
    for (const std::optional<Precision> packed_for : kPrecisions) {
      args.precision = packed_for;
      GatedMlpArgs with_packed = packed(args);
      with_packed.output = output_like(args.output);
      for (const std::optional<Precision> precision : kPrecisions) {
        args.precision = with_packed.precision = precision;
        run(args);
        run(with_packed);
        EXPECT_TRUE(is_same(with_packed.output, args.output)) << format;
      }
    }
  }
}

SOLKERN_ON_EVERY_CPU(GatedMlpOnCpu);

}  // namespace
}  // namespace solkern::test
