#include <cmath>

#include "gated_delta_rule_test.h"

namespace solkern::test {
namespace {

class GatedDeltaRule : public DeltaRuleTest {};

TEST_P(GatedDeltaRule, FollowsBothVariantsAtEveryLength) {
  for (const DType dtype : dtypes()) {
    for (const auto variant : {DeltaRuleVariant::models, DeltaRuleVariant::benchmark}) {
      for (const int64_t tokens : {0, 1, 5, 63, 64, 65, 131}) {
        GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = tokens});
        args.variant = variant;
        expect_right(args);
      }
    }
  }
}

// On the CPU, the second of two chunks then reads the state through the first one's keys.
TEST_P(GatedDeltaRule, NeedsNoStateBetweenTwoChunks) {
  for (const auto variant : {DeltaRuleVariant::models, DeltaRuleVariant::benchmark}) {
    for (const auto& [tokens, key_size] : {std::pair{65, 128}, {128, 65}, {99, 100}}) {
      GatedDeltaRuleArgs args = make(dtypes()[0], {.tokens = tokens, .key_size = key_size});
      args.variant = variant;
      args.initial_state = {};
      args.final_state = {};
      expect_right(args);
    }
  }
}

TEST_P(GatedDeltaRule, IsRightInEveryConfiguration) {
  for (const DType dtype : dtypes()) {
    for (const int64_t size : {64, 128}) {
      Sizes sizes{.batch = 1,
                  .tokens = 70,
                  .key_heads = 1,
                  .value_heads = 3,
                  .key_size = size,
                  .value_size = 128};
      with_every_setting([&] { expect_right(make(dtype, sizes)); });
      sizes.tokens = 1;
      expect_right(make(dtype, sizes));
    }
  }
}

TEST_P(GatedDeltaRule, TakesAnyHeadSizesAndOptions) {
  for (int trial = 0; trial < trials(30, 12); ++trial) {
    const int64_t key_heads = 1 + random_.below(2);
    GatedDeltaRuleArgs args = make(
        dtypes()[trial % dtypes().size()],
        {.batch = 1,
         .tokens = trial % 5 == 0 ? 1 : 2 + random_.below(90),
         .key_heads = key_heads,
         .value_heads = key_heads * (1 + random_.below(3)),
         .key_size = trial < 3 ? largest_key() : 1 + random_.below(std::min(largest_key(), 160)),
         .value_size = trial < 3 ? 256 : 1 + random_.below(160)});
    if (random_.below(2) == 0) args.initial_state = {};
    if (random_.below(2) == 0) args.final_state = {};
    if (random_.below(2) == 0) {
      args.l2_norm = false;
      args.scale = 0.3F;
      transform(args.k, [](double k) { return k / 16; });
    }
    expect_right(args);
  }
}

TEST_P(GatedDeltaRule, ForgetsTheStateAfterAHugeGate) {
  for (const DType dtype : dtypes()) {
    for (const double gate : {-100.0, -1e9, -kInfinity}) {
      GatedDeltaRuleArgs args = make(dtype, {});
      fill(only(args.g, 1, 0), gate);
      fill(only(args.g, 1, 70), gate);
      expect_right(args);
      GatedDeltaRuleArgs fresh = part(args, 1, 70, 150);
      fresh.initial_state = {};
      EXPECT_TRUE(is_close_by_head(fresh.output, 1, reference::gated_delta_rule(fresh).output,
                                   bound(args)));
      expect_right(part(args, 1, 0, 1));
    }
    const GatedDeltaRuleArgs steep = make(dtype, {});
    transform(steep.g, [](double g) { return 200 * g; });  // A chunk's gates sum to about −320.
    expect_right(steep);
  }
}

TEST_P(GatedDeltaRule, FollowsAlikeKeysWithNoDecay) {
  for (const DType dtype : dtypes()) {
    for (const double difference : {0.0, 0.05}) {
      const GatedDeltaRuleArgs args =
          make(dtype, {.batch = 1, .tokens = 2048, .key_heads = 1, .value_heads = 1});
      copy(repeated(args.k, 1), args.k);
      transform(args.k, [&](double k) { return k + difference * random_.normal(); });
      fill(args.g, 0);
      fill(args.beta, 0.99);
      expect_right(args);
    }
  }
}

// The L2 norm multiplies a zero key by 1,000, which must not reach its value in 16 bits.
TEST_P(GatedDeltaRule, TakesAZeroKeyBesideALargeValue) {
  for (const DType dtype : dtypes()) {
    for (const double value : {100.0, 3e4}) {
      for (const int64_t tokens : {1, 70}) {
        const GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = tokens, .key_heads = 1});
        fill(only(args.k, 1, tokens / 2), 0);
        fill(only(args.beta, 1, tokens / 2), 0.9);
        fill(only(only(args.v, 1, tokens / 2), 3, 5), value);
        expect_right(args);
      }
    }
  }
}

TEST_P(GatedDeltaRule, TakesKeysFarFromUnitLength) {
  for (const DType dtype : dtypes()) {
    for (const double factor : {1e-4, 1e-2, 5e3}) {
      const GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = 70, .key_heads = 1});
      for (int64_t t = 0; t < 70; t += 2) multiply(only(args.k, 1, t), factor);
      for (int64_t t = 0; t < 70; t += 3) multiply(only(args.q, 1, t), factor);
      multiply(args.v, 100);
      expect_right(args);
    }
    // Without the norm, β·|k|² must stay below 2. Here |k|² is about 100,000.
    GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = 70, .key_heads = 1});
    args.l2_norm = false;
    multiply(args.k, 40);
    args.beta = tensor(DType::float32, args.beta.shape(), uniform(0, 1e-5));
    expect_right(args);
  }
}

TEST_P(GatedDeltaRule, IsAccurateInASmallHeadBesideALargeOne) {
  for (const DType dtype : dtypes()) {
    const GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = 70, .key_heads = 1});
    for (const auto& [head, factor] : {std::pair{0, 1e3}, {1, 1e-2}}) {
      multiply(only(args.v, 2, head), factor);
      multiply(only(args.initial_state, 1, head), factor);
    }
    expect_right(args);
  }
}

TEST_P(GatedDeltaRule, FollowsRisingGatesAndBetaAboveOne) {
  const GatedDeltaRuleArgs args = make(dtypes().back(), {});
  transform(args.g, [](double g) { return g + 0.03; });
  transform(args.beta, [](double beta) { return 2 * beta; });
  expect_right(args);
}

TEST_P(GatedDeltaRule, GivesPackedSequencesTheBitsOfEachAlone) {
  const std::vector<int64_t> starts = {0, 5, 5, 6, 69, 133, 198, 199, 330};
  for (const DType dtype : dtypes()) {
    GatedDeltaRuleArgs args = make(dtype, {.batch = 1, .tokens = 330, .states = 8});
    args.cu_seqlens = indices(starts, dtype == DType::float16 ? DType::int64 : DType::int32);
    expect_right(args);
    for (int64_t n = 0; n < 8; ++n)
      expect_same_alone(part(args, 1, starts[n], starts[n + 1]), args, n);
  }
}

TEST_P(GatedDeltaRule, GivesASequenceTheSameBitsAloneAndInALargeBatch) {
  for (const DType dtype : dtypes()) {
    const GatedDeltaRuleArgs args = make(dtype, {.batch = 24, .tokens = 70, .key_heads = 1});
    use_threads(2);
    run(args);
    use_threads(is_on_cuda() ? 100 : 7);
    for (const int64_t n : {0, 23}) expect_same_alone(part(args, 0, n, n + 1), args, n);
  }
}

TEST_P(GatedDeltaRule, AgreesInOnePassTwoPassesAndSingleSteps) {
  for (const DType dtype : dtypes()) {
    GatedDeltaRuleArgs args = make(dtype, {});
    run(args);
    const reference::Array outputs = reference::read_all(args.output);
    const reference::Array states = reference::read_all(args.final_state);
    const Tensor initial = args.initial_state;
    args.initial_state = args.final_state;
    for (const int64_t stride : {83, 1}) {
      copy(initial, args.final_state);
      fill(args.output, kNaN);
      for (int64_t t = 0; t < 150; t += stride) {
        run(part(args, 1, t, std::min<int64_t>(t + stride, 150)));
      }
      EXPECT_TRUE(is_close_by_head(args.output, 1, outputs, bound(args)));
      EXPECT_TRUE(is_close_by_head(args.final_state, 2, states, bound(args)));
    }
  }
}

TEST_P(GatedDeltaRule, UpdatesSlotsOfAPoolInPlace) {
  for (const int64_t tokens : {1, 9}) {
    GatedDeltaRuleArgs args = make(DType::bfloat16, {.batch = 3, .tokens = tokens, .states = 5});
    args.state_indices = indices({4, -1, 1});
    const Tensor before = args.initial_state;
    copy(before, args.final_state);
    args.initial_state = args.final_state;
    const reference::RecurrenceResult expected = reference::gated_delta_rule(args);
    run(args);
    EXPECT_TRUE(is_close_by_head(args.output, 1, expected.output, bound(args)));
    for (const int64_t slot : {0, 2, 3}) {
      EXPECT_TRUE(is_same(only(args.final_state, 0, slot), only(before, 0, slot)));
    }
    const Tensor by_sequence = tensor(DType::float32, before.sliced(0, 0, 3).shape(), constant(0));
    copy(only(args.final_state, 0, 4), only(by_sequence, 0, 0));
    copy(only(args.final_state, 0, 1), only(by_sequence, 0, 2));
    EXPECT_TRUE(is_close_by_head(by_sequence, 2, expected.final_states, bound(args)));
  }
}

TEST_P(GatedDeltaRule, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const DType dtype : dtypes()) {
      for (const int64_t tokens : {1, 67}) expect_right(make(dtype, {.tokens = tokens}));
    }
  }
  GatedDeltaRuleArgs args = make(DType::bfloat16, {});
  args.q = repeated(args.q, 3);
  args.v = repeated(args.v, 1);
  args.g = repeated(args.g, 2);
  args.initial_state = repeated(args.initial_state, 0);
  expect_right(args);
}

TEST_P(GatedDeltaRule, TakesMoreThan65535Heads) {
  expect_right(
      make(DType::bfloat16, {.batch = 4100,
                             .tokens = is_on_cuda() ? 1 : 2,  // Or the simulator takes minutes.
                             .key_heads = 4,
                             .value_heads = 16,
                             .key_size = 4,
                             .value_size = 4}));
}

TEST_P(GatedDeltaRule, KeepsNaNInItsOwnSequenceAndHead) {
  for (const DType dtype : dtypes()) {
    GatedDeltaRuleArgs args = make(dtype, {.batch = 3, .tokens = 67});
    run(args);
    const Tensor clean = std::exchange(args.output, output_like(args.output));
    fill(only(only(only(args.v, 0, 1), 1, 2), 2, 1), kNaN);
    fill(only(only(only(args.k, 0, 0), 1, 66), 2, 1), kNaN);
    run(args);
    for (int64_t item = 0; item < 3; ++item) {
      for (int64_t head = 0; head < 4; ++head) {
        const auto of_head = [&](const Tensor& all) { return only(only(all, 0, item), 2, head); };
        const bool is_hit = (item == 1 && head == 1) || (item == 0 && head >= 2);
        EXPECT_TRUE(is_hit ? has_nan(of_head(args.output))
                           : is_same(of_head(args.output), of_head(clean)));
      }
    }
  }
}

// As in padding that was never written. Each batch item is spoiled from a token of its own on.
TEST_P(GatedDeltaRule, KeepsNaNAndInfinityFromEarlierTokens) {
  const std::array<int64_t, 4> firsts = {1, 11, 38, 69};
  for (const DType dtype : dtypes()) {
    for (const auto input : kTokenInputs) {
      for (const double poison : kNotFinite) {
        const GatedDeltaRuleArgs args =
            make(dtype, {.batch = 4, .tokens = 72, .key_heads = 1, .value_heads = 1});
        for (int64_t n = 0; n < 4; ++n)
          fill(only(args.*input, 0, n).sliced(1, firsts[n], 72), poison);
        run(args);
        for (int64_t n = 0; n < 4; ++n) {
          SCOPED_TRACE(format_text("{}, {} from token {}", to_string(dtype), poison, firsts[n]));
          GatedDeltaRuleArgs earlier = part(part(args, 0, n, n + 1), 1, 0, firsts[n]);
          earlier.initial_state = only(args.initial_state, 0, n);
          EXPECT_TRUE(is_close_by_head(earlier.output, 1,
                                       reference::gated_delta_rule(earlier).output, bound(args)));
          EXPECT_TRUE(!std::isnan(poison) || has_nan(only(only(args.output, 0, n), 1, firsts[n])));
        }
      }
    }
  }
}

TEST_P(GatedDeltaRule, KeepsNaNAndInfinityInTheirOwnPackedSequence) {
  for (const DType dtype : dtypes()) {
    GatedDeltaRuleArgs args =
        make(dtype, {.batch = 1, .tokens = 90, .key_heads = 1, .value_heads = 1, .states = 3});
    args.cu_seqlens = indices({0, 11, 21, 90});
    run(args);
    const Tensor outputs = std::exchange(args.output, output_like(args.output));
    const Tensor states = std::exchange(args.final_state, output_like(args.final_state));
    for (const double poison : kNotFinite) {
      for (const auto input : kTokenInputs) fill((args.*input).sliced(1, 11, 21), poison);
      fill(only(args.initial_state, 0, 1), poison);
      run(args);
      EXPECT_TRUE(is_same(args.output.sliced(1, 0, 11), outputs.sliced(1, 0, 11)));
      EXPECT_TRUE(is_same(args.output.sliced(1, 21, 90), outputs.sliced(1, 21, 90)));
      for (const int64_t n : {0, 2}) {
        EXPECT_TRUE(is_same(only(args.final_state, 0, n), only(states, 0, n)));
      }
    }
  }
}

TEST_P(GatedDeltaRule, RefusesBadArgumentsBeforeWriting) {
  const GatedDeltaRuleArgs good = make(
      DType::bfloat16, {.batch = 1, .tokens = 10, .key_size = 64, .value_size = 64, .states = 2});
  const auto refuses = [&](const std::string& text, const auto& spoil) {
    GatedDeltaRuleArgs args = good;
    args.cu_seqlens = indices({0, 4, 10});
    spoil(args);
    EXPECT_TRUE(is_refused([&] { run(args); }, "gated_delta_rule: " + text));
  };
  fill(good.output, 7);
  refuses("k must have shape [1, 10, 2, 64], got [1, 9, 2, 64]",
          [](auto& a) { a.k = a.k.sliced(1, 0, 9); });
  refuses("v must have dtype bfloat16, got float16",
          [&](auto& a) { a.v = tensor(DType::float16, a.v.shape()); });
  refuses("k must be given", [](auto& a) { a.k = {}; });
  refuses("dt_bias must come with a_log",
          [&](auto& a) { a.dt_bias = tensor(DType::float32, {4}); });
  refuses("initial_state must have shape [1, 4, 64, 64]", [](auto& a) { a.cu_seqlens = {}; });
  if (is_on_cuda()) {
    refuses("q must have dtype float16 or bfloat16, got float32",
            [&](auto& a) { a = make(DType::float32, {}); });
  } else {
    refuses("cu_seqlens must run from 0 to at most the 10 tokens", [&](auto& a) {
      a.cu_seqlens = indices({0, 4, 11});
    });
    refuses("cu_seqlens must never fall", [&](auto& a) { a.cu_seqlens = indices({0, 12, 10}); });
    refuses("state_indices[1] must be below the 2 slots", [&](auto& a) {
      a.state_indices = indices({0, 2});
    });
    refuses("state_indices must name each slot once", [&](auto& a) {
      a.state_indices = indices({1, 1});
    });
  }
  refuses("the heads of v must be a positive multiple",
          [&](auto& a) { a = make(DType::float16, {.value_heads = 3}); });
  refuses(format_text("the head size of q must be from 1 to {}, got 257", largest_key()),
          [&](auto& a) { a = make(DType::float16, {.key_size = 257}); });
  EXPECT_EQ(values_of(good.output), std::vector<double>(good.output.elements(), 7));
}

SOLKERN_ON_EVERY_BACK_END(GatedDeltaRule);

class GatedDeltaRuleOnCuda : public GatedDeltaRule {
 protected:
  // Between them, they have every option of every setting of the mma.sync kernels.
  static constexpr std::array kConfigurations = {
      "delta_columns=32,delta_first_pass=fused",
      "delta_columns=64,delta_first_pass=fused",
      "delta_columns=128,delta_first_pass=fused",
      "delta_columns=32,delta_first_pass=launch,delta_heads=1,delta_stages=1",
      "delta_columns=32,delta_first_pass=launch,delta_heads=4,delta_stages=2",
      "delta_columns=64,delta_first_pass=launch,delta_heads=2,delta_stages=2",
      "delta_columns=128,delta_first_pass=launch,delta_heads=4,delta_stages=1"};
};

// The batch chooses among them, so this is what keeps a sequence's bits its own.
TEST_P(GatedDeltaRuleOnCuda, KeepsItsBitsInEveryConfiguration) {
  for (const DType dtype : dtypes()) {
    GatedDeltaRuleArgs args = make(dtype, {.batch = 1,
                                           .tokens = 168,
                                           .key_heads = 1,
                                           .value_heads = 3,
                                           .key_size = dtype == DType::bfloat16 ? 128 : 64,
                                           .value_size = 128,
                                           .states = 4});
    args.cu_seqlens = indices({0, 1, 1, 18, 168});
    force("delta_products=mma");
    expect_right(args);
    expect_same_alone(part(args, 1, 0, 1), args, 0);
    for (const char* settings : kConfigurations) {
      SCOPED_TRACE(settings);
      force(settings);
      const GatedDeltaRuleArgs again = with_new_outputs(args);
      run(again);
      EXPECT_TRUE(is_same(again.output, args.output));
      EXPECT_TRUE(is_same(again.final_state, args.final_state));
    }
  }
}

TEST_P(GatedDeltaRuleOnCuda, KeepsABadValueInItsColumnAndFromItsTokenOn) {
  struct Spoiled {
    int64_t token;
    int64_t column;
    double value;
  };
  constexpr std::array<Spoiled, 4> kSpoiled = {
      {{3, 2, kNaN}, {30, 10, kInfinity}, {63, 19, -kInfinity}, {69, 63, kNaN}}};
  for (const DType dtype : dtypes()) {
    const GatedDeltaRuleArgs clean =
        make(dtype, {.batch = 1, .tokens = 72, .key_heads = 1, .value_heads = 1});
    run(clean);
    for (const auto& [token, column, value] : kSpoiled) {
      fill(only(only(clean.v, 1, token), 3, column), value);
      fill(only(clean.output, 3, column).sliced(1, token, 72), kNaN);
      fill(only(clean.final_state, 3, column), kNaN);
    }
    const auto mark_nan = [](const Tensor& results) {
      transform(results, [](double x) { return std::isnan(x) ? 777 : x; });
      return results;
    };
    for (const char* settings : kConfigurations) {
      SCOPED_TRACE(settings);
      force(settings);
      const GatedDeltaRuleArgs args = with_new_outputs(clean);
      run(args);
      EXPECT_TRUE(is_same(mark_nan(args.output), mark_nan(clean.output)));
      EXPECT_TRUE(is_same(mark_nan(args.final_state), mark_nan(clean.final_state)));
    }
  }
}

// Memory that was never written may also hold finite numbers whose products overflow.
TEST_P(GatedDeltaRuleOnCuda, KeepsOverflowFromEarlierTokens) {
  for (const auto input : {&GatedDeltaRuleArgs::k, &GatedDeltaRuleArgs::v, &GatedDeltaRuleArgs::g,
                           &GatedDeltaRuleArgs::beta}) {
    const GatedDeltaRuleArgs clean =
        make(DType::bfloat16, {.batch = 1, .tokens = 50, .key_heads = 1, .value_heads = 1});
    run(clean);
    transform((clean.*input).sliced(1, 21, 50), [](double x) { return x < 0.1 ? 3e38 : -3e38; });
    const GatedDeltaRuleArgs args = with_new_outputs(clean);
    run(args);
    EXPECT_TRUE(is_same(args.output.sliced(1, 0, 21), clean.output.sliced(1, 0, 21)));
  }
}

TEST_P(GatedDeltaRuleOnCuda, HoldsStatesOutsideTheRangeOfFloat16) {
  for (const char* settings : {"delta_columns=32", "delta_columns=64"}) {
    force(settings);
    for (const double size : {1e-30, 1e-9, 1e9, 1e30}) {
      SCOPED_TRACE(format_text("{}, a state of size {}", settings, size));
      GatedDeltaRuleArgs args =
          make(DType::float16, {.batch = 1, .tokens = 70, .key_heads = 1, .value_heads = 1});
      transform(args.initial_state, [&](double s) { return size * s; });
      if (size < 1) fill(args.v, 0);
      args.scale = static_cast<float>(1 / size);
      expect_right(args);
    }
    // The state itself grows to 1e6, or stays near 1e-8, from tensors that all fit float16.
    for (const auto& [value, beta] : {std::pair{1e4, 1e3}, {1e-3, 1e-4}}) {
      GatedDeltaRuleArgs args =
          make(DType::float16, {.batch = 1, .tokens = 140, .key_heads = 1, .value_heads = 1});
      args.initial_state = {};
      args.l2_norm = false;
      args.scale = static_cast<float>(1 / (value * beta));
      transform(args.k, [](double k) { return k / 300; });
      transform(args.v, [size = value](double v) { return size * v; });
      args.beta = tensor(DType::float32, args.beta.shape(), uniform(0, beta));
      expect_right(args);
    }
  }
}

TEST_P(GatedDeltaRuleOnCuda, TakesTheSmallestKeyOfFloat16AmongTheLargest) {
  const GatedDeltaRuleArgs args =
      make(DType::float16, {.batch = 1, .tokens = 70, .key_heads = 1, .value_heads = 1});
  transform(args.k, [](double k) { return 1e4 * k; });
  fill(only(args.k, 1, 40), 0x1p-24);
  fill(only(args.v, 1, 40), 6e4);
  expect_right(args);
}

// CUDA cannot look at indices before it runs.
TEST_P(GatedDeltaRuleOnCuda, GivesNaNForASlotOutOfRange) {
  for (const int64_t tokens : {1, 9}) {
    GatedDeltaRuleArgs args = make(DType::bfloat16, {.tokens = tokens});
    args.state_indices = indices({2, 1});
    run(args);
    EXPECT_TRUE(has_nan(only(args.output, 0, 0)));
    EXPECT_FALSE(has_nan(only(args.output, 0, 1)));
  }
}

TEST_P(GatedDeltaRuleOnCuda, PassesOverSequencesWithBadBoundaries) {
  GatedDeltaRuleArgs args = make(DType::bfloat16, {.batch = 1, .tokens = 100, .states = 3});
  for (const int64_t bad : {int64_t{-5}, int64_t{101}, int64_t{1} << 62}) {
    args.cu_seqlens = indices({0, bad, bad, 100}, DType::int64);
    run(args);
    EXPECT_TRUE(is_same(args.final_state, args.initial_state));
  }
}

SOLKERN_ON_CUDA(GatedDeltaRuleOnCuda);

}  // namespace
}  // namespace solkern::test
