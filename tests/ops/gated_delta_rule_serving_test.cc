// What the delta rule's CUDA kernels do at serving sizes: sequences split into segments, and the
// warpgroup kernel's rings, which run on from one task to the next.
#include "gated_delta_rule_test.h"

namespace solkern::test {
namespace {

class DeltaServing : public DeltaRuleTest {
 protected:
  static constexpr Sizes kOneHead = {.batch = 1, .key_heads = 1, .value_heads = 1};

  // Sequences of 256 tokens or more are then split, into as many segments as they have whole chunks
  // and at most six.
  void split_early(const GatedDeltaRuleArgs& args) {
    const Extents& v = args.v.shape();
    use_threads(static_cast<int>(6 * v[2] * ((v[3] + 63) / 64)));
    force("delta_segment=64");
  }

  GatedDeltaRuleArgs one_head(DType dtype, int64_t tokens, int64_t states = 1) {
    Sizes sizes = kOneHead;
    sizes.tokens = tokens;
    sizes.states = states;
    return make(dtype, sizes);
  }

  bool has_chosen(const std::string& setting) {
    return eval::gpu_of(context_)->tuning.describe().find(setting) != std::string::npos;
  }

  // A split gives other bits, which shows that there was one.
  void expect_right_and_split(const GatedDeltaRuleArgs& args) {
    force("delta_segment=off");
    const GatedDeltaRuleArgs whole = with_new_outputs(args);
    run(whole);
    force("delta_segment=64");
    expect_right(args);
    EXPECT_FALSE(is_same(args.final_state, whole.final_state));
  }
};

// With no decay and a small β, the last segment still depends on the initial state.
TEST_P(DeltaServing, SplitsExactlyWhateverTheGates) {
  for (const DType dtype : dtypes()) {
    for (const auto variant : {DeltaRuleVariant::models, DeltaRuleVariant::benchmark}) {
      const bool is_models = variant == DeltaRuleVariant::models;
      GatedDeltaRuleArgs args = one_head(dtype, is_models ? 470 : 257);
      args.variant = variant;
      if (is_models) fill(args.g, 0);
      multiply(args.beta, 0.2);
      split_early(args);
      expect_right_and_split(args);
      EXPECT_EQ(has_chosen("delta_products=warpgroup"),
                has_warpgroups() && dtype == DType::bfloat16);
    }
  }
}

TEST_P(DeltaServing, SplitsByDefaultWhereFewHeadsHaveManyTokens) {
  const GatedDeltaRuleArgs args = make(DType::bfloat16, {.batch = 1,
                                                         .tokens = 4096,
                                                         .key_heads = 1,
                                                         .value_heads = 1,
                                                         .key_size = 64,
                                                         .value_size = 32});
  transform(args.g, [](double g) { return g / 100; });
  expect_right(args);
  force("delta_segment=off");
  const GatedDeltaRuleArgs whole = with_new_outputs(args);
  run(whole);
  EXPECT_FALSE(is_same(args.final_state, whole.final_state));
}

TEST_P(DeltaServing, SplitsToTheSameBitsInEveryMmaScan) {
  const GatedDeltaRuleArgs args = make(DType::bfloat16, {.batch = 1,
                                                         .tokens = 270,
                                                         .key_heads = 1,
                                                         .value_heads = 1,
                                                         .key_size = 50,
                                                         .value_size = 100});
  split_early(args);
  expect_right_and_split(args);
  for (const char* settings :
       {"delta_columns=32,delta_first_pass=fused", "delta_columns=64,delta_first_pass=launch",
        "delta_columns=128,delta_stages=1"}) {
    force(settings);
    const GatedDeltaRuleArgs again = with_new_outputs(args);
    run(again);
    EXPECT_TRUE(is_same(again.output, args.output)) << settings;
    EXPECT_TRUE(is_same(again.final_state, args.final_state)) << settings;
  }
}

TEST_P(DeltaServing, GivesSplitSequencesTheBitsOfEachAlone) {
  const std::vector<int64_t> starts = {0, 3, 3, 273, 274, 340, 663, 670};
  GatedDeltaRuleArgs packed = one_head(DType::bfloat16, 680, 7);
  packed.cu_seqlens = indices(starts);
  split_early(packed);
  expect_right(packed);
  for (int64_t n = 0; n < 7; ++n)
    expect_same_alone(part(packed, 1, starts[n], starts[n + 1]), packed, n);

  const GatedDeltaRuleArgs batch =
      make(DType::bfloat16, {.tokens = 260, .key_heads = 1, .value_heads = 1});
  run(batch);
  expect_same_alone(part(batch, 0, 1, 2), batch, 1);
}

// The last segment writes the slot that the first one starts from. The states lie as [V, K].
TEST_P(DeltaServing, UpdatesAPoolAndItsCheckpointsFromSegments) {
  GatedDeltaRuleArgs args = one_head(DType::bfloat16, 530, 4);
  args.a_log = tensor(DType::float32, {1}, constant(-5));
  args.beta_activation = BetaActivation::sigmoid;
  args.final_state = args.final_state.transposed(2, 3);
  const Tensor before = args.initial_state;
  copy(before, args.final_state);

  GatedDeltaRuleArgs pooled = args;
  pooled.cu_seqlens = indices({0, 270, 530});
  pooled.state_indices = indices({2, -1});
  pooled.initial_state = pooled.final_state;
  const MutableTensor checkpoints = tensor(DType::int32, {2, 2}, constant(-1));
  fill(only(only(checkpoints, 0, 0), 1, 0), 3);
  fill(only(only(checkpoints, 0, 0), 1, 1), 0);
  pooled.pool = {.checkpoint_every = 128, .checkpoint_indices = checkpoints};
  const reference::Array outputs = reference::gated_delta_rule(pooled).output;
  split_early(pooled);
  run(pooled);
  EXPECT_TRUE(is_close_by_head(pooled.output, 1, outputs, bound(args)));
  EXPECT_TRUE(is_same(only(args.final_state, 0, 1), only(before, 0, 1)));
  for (const auto& [slot, tokens] : {std::pair{3, 128}, {0, 256}, {2, 270}}) {
    GatedDeltaRuleArgs prefix = part(args, 1, 0, tokens);
    prefix.initial_state = only(before, 0, 2);
    EXPECT_TRUE(is_close_by_head(only(args.final_state, 0, slot), 2,
                                 reference::gated_delta_rule(prefix).final_states, bound(args)))
        << slot;
  }
}

TEST_P(DeltaServing, CarriesNaNToLaterSegmentsAlone) {
  for (const auto input : {&GatedDeltaRuleArgs::k, &GatedDeltaRuleArgs::v}) {
    const GatedDeltaRuleArgs clean = one_head(DType::bfloat16, 256);
    if (input == &GatedDeltaRuleArgs::v) multiply(clean.beta, 2);  // Some tokens reflect.
    split_early(clean);
    run(clean);
    fill(only(only(clean.*input, 1, 100), 3, 7), kNaN);
    const GatedDeltaRuleArgs args = with_new_outputs(clean);
    run(args);
    EXPECT_TRUE(is_same(args.output.sliced(1, 0, 100), clean.output.sliced(1, 0, 100)));
    for (const int64_t token : {100, 128, 255}) EXPECT_TRUE(has_nan(only(args.output, 1, token)));
    if (input == &GatedDeltaRuleArgs::v) {
      EXPECT_TRUE(is_same(args.output.sliced(3, 0, 7), clean.output.sliced(3, 0, 7)));
    }
  }
}

// From a state of zero, all that the state holds has come through the cancelling updates. Queries
// like the keys read just that part.
TEST_P(DeltaServing, FollowsAlikeKeysFromAnEmptyState) {
  for (const bool is_split : {false, true}) {
    for (const double difference : {0.0, 0.05}) {
      GatedDeltaRuleArgs args = one_head(DType::bfloat16, is_split ? 400 : 1024);
      if (is_split) split_early(args);
      args.initial_state = {};
      copy(repeated(args.k, 1), args.k);
      transform(args.k, [&](double k) { return k + difference * random_.normal(); });
      args.q = args.k;
      fill(args.g, 0);
      transform(args.beta, [](double beta) { return 1 - beta / 10; });
      expect_right(args);
    }
  }
}

// With β near 2 each token reflects the state, and hardly any error dies away. The first reflection
// comes inside a chunk, whose earlier tokens must not notice.
TEST_P(DeltaServing, FollowsEqualKeysThatReflectTheState) {
  for (const bool is_split : {false, true}) {
    GatedDeltaRuleArgs args = one_head(DType::bfloat16, 400);
    if (is_split) split_early(args);
    args.initial_state = {};
    copy(repeated(args.k, 1), args.k);
    args.q = args.k;
    fill(args.g, 0);
    const GatedDeltaRuleArgs calm = with_new_outputs(args);
    run(calm);
    fill(args.beta.sliced(1, 21, 400), 1.99);
    expect_right(args);
    EXPECT_TRUE(is_same(args.output.sliced(1, 0, 21), calm.output.sliced(1, 0, 21)));
  }
}

TEST_P(DeltaServing, TakesTasksOfEveryKindInTurn) {
  for (const int64_t tokens : {2, 128, 150}) {
    GatedDeltaRuleArgs args = make(DType::bfloat16, {.batch = 3,
                                                     .tokens = tokens,
                                                     .key_heads = 1,
                                                     .value_heads = 1,
                                                     .value_size = tokens == 2 ? 256 : 0});
    args.final_state = {};
    if (tokens != 150) args.initial_state = {};
    use_threads(2);
    expect_right(args);
  }
}

SOLKERN_ON_CUDA(DeltaServing);

}  // namespace
}  // namespace solkern::test
