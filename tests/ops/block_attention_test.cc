// The transformer block's attention on hard logits. On CUDA, head size 24 has the mma.sync kernels,
// and sizes 64 and 128 have the warpgroups' kernel where the GPU can run it.
#include "cuda/attention/rounds.h"
#include "support/block_test.h"

namespace solkern::test {
namespace {

class BlockAttention : public BlockTest {
 protected:
  static constexpr std::array<int64_t, 2> kHeadSizes = {24, 64};

  // At head size 24, a CUDA warp's last 8 of 32 queries get their exponentials from a polynomial.
  TransformerBlockArgs make_with_keys(const NumberFormat& format, int64_t size, int64_t keys) {
    return make_cross_attention(format, {.batch = 1,
                                         .tokens = 27,
                                         .heads = 1,
                                         .head_size = size,
                                         .context_tokens = keys,
                                         .context_width = 16,
                                         .hidden = 8});
  }

  // The first key's logit is `gap` above those of the others. They are alike, so their rounding
  // errors are alike too.
  TransformerBlockArgs make_with_sink(const NumberFormat& format, int64_t size, double gap,
                                      int64_t keys) {
    TransformerBlockArgs args = make_with_keys(format, size, keys);
    const Tensor others = args.context.sliced(1, 1, keys);
    copy(repeated(others, 1), others);
    fill(weight_of(args.cross_attention.key), 0);
    args.cross_attention.key_mask = tensor(DType::float32, {1, keys}, constant(0));
    fill(only(args.cross_attention.key_mask, 1, 0), gap);
    return args;
  }

  // Key i's logit is key(i)·query/√size for every query, with no mask. Both must be exact in
  // bfloat16.
  TransformerBlockArgs make_with_logits(const NumberFormat& format, int64_t size, int64_t keys,
                                        double query, const std::function<double(int64_t)>& key) {
    TransformerBlockArgs args = make_with_keys(format, size, keys);
    Attention& attention = args.cross_attention;
    attention.query.bias = tensor(format.dtype, {size}, constant(0));
    fill(only(attention.query.bias, 0, 0), query);
    for (const Linear& layer : {attention.query, attention.key}) fill(weight_of(layer), 0);
    fill(only(only(weight_of(attention.key), 0, 0), 1, 0), 1);
    fill(only(weight_of(attention.value), 1, 0), 0);
    transform(only(args.context, 2, 0), [&, i = int64_t{0}](double) mutable { return key(i++); });
    return args;
  }
};

TEST_P(BlockAttention, CountsManySmallWeightsBesideASink) {
  for (const NumberFormat& format : formats()) {
    for (const int64_t size : kHeadSizes) {
      for (const auto& [gap, keys] : {std::pair{10.0, 96}, {8.9, 96}, {17.5, 96}, {12.0, 500}}) {
        SCOPED_TRACE(format_text("gap {} over {}, head size {}", gap, keys, size));
        const TransformerBlockArgs args = make_with_sink(format, size, gap, keys);
        expect_right(args, format);
        // With a value of zero in the sink, as in real models, the small weights are all there is.
        fill(only(args.context, 1, 0), 0);
        multiply(args.context, 1000);
        expect_right(args, format);
      }
    }
  }
  if (is_on_cuda()) return;  // It has no `highest`.
  // 2e-5 allows for 300 roundings that all go one way, however many keys there are.
  expect_right(make_with_sink(kHighest, 24, 21.5, 131072), {DType::float32, std::nullopt, 2e-5});
}

// On CUDA a tile of keys keeps the shift of the tile before if it can, and some keys of a tile,
// such as the last, get their exponential from a polynomial.
TEST_P(BlockAttention, FollowsLogitsThatRiseAlongTheKeys) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const int64_t size : kHeadSizes) {
      for (const double step : {1.0, 4.0, 16.0}) {
        const auto stairs = [](int64_t i) { return static_cast<double>((i >> 6) * 4 - i % 3); };
        expect_right(make_with_logits(format, size, 400, step, stairs), format);
      }
      for (const double spike : {16.0, 512.0, 1024.0, 1536.0, -1536.0}) {
        const auto one_key = [=](int64_t i) { return i == 255 ? spike : 0; };
        expect_right(make_with_logits(format, size, 270, 1, one_key), format);
      }
    }
  }
}

TEST_P(BlockAttention, ChoosesTheLargestOfHugeLogits) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const auto& [size, keys, largest] :
         {std::tuple{24, 77, 63}, {24, 200, 70}, {24, 200, 127}, {64, 300, 191}}) {
      for (const double query : {0x1p22, 0x1p26, 0x1p40, -0x1p40}) {
        const auto key = [=, at = largest](int64_t i) { return (i == at) == (query > 0) ? 7 : 5; };
        expect_right(make_with_logits(format, size, keys, query, key), format);
      }
    }
  }
}

// CUDA sums 4,096 keys at a time. The sink is in each segment in turn, and has half the weight.
TEST_P(BlockAttention, CountsEveryWeightOfALongContext) {
  for (const auto& [size, sink] :
       {std::pair{24, 0}, {24, 5000}, {24, 8250}, {64, 0}, {128, 5000}}) {
    const double logit = std::round(9 * std::sqrt(size));
    const TransformerBlockArgs args = make_with_logits(
        kHigh, size, 8300, 1, [=, at = sink](int64_t i) { return i == at ? logit : 0; });
    transform(args.context.sliced(2, 1, 16), [](double x) { return x + 1; });
    expect_right(args, kHigh);
  }
}

TEST_P(BlockAttention, IgnoresMaskedKeys) {
  for (const NumberFormat& format : formats()) {
    for (const auto& [masked, size] :
         {std::pair{-1e4, 24}, {-3e38, 24}, {-kInfinity, 24}, {-3e38, 64}, {-kInfinity, 128}}) {
      TransformerBlockArgs args = make(
          format,
          {.tokens = 100, .heads = size == 24 ? 3 : 1, .head_size = size, .context_tokens = 210});
      args.self_attention.key_mask = tensor(format.dtype, {2, 100});
      const Tensor mask = tensor(DType::float32, {2, 210}, constant(0));
      args.cross_attention.key_mask = mask;
      fill(only(mask, 0, 0).sliced(1, 50, 210), masked);
      fill(only(mask, 0, 1).sliced(1, 0, 130), masked);
      // Padding may hold anything.
      transform(only(args.context, 0, 0).sliced(1, 50, 210), [](double x) { return 300 * x; });
      expect_right(args, format);
    }
  }
}

TEST_P(BlockAttention, AddsNothingForAQueryWithEveryKeyMasked) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const auto& [size, keys] : {std::pair{24, 77}, {24, 140}, {64, 140}}) {
      TransformerBlockArgs args =
          make(format, {.tokens = 30, .heads = 1, .head_size = size, .context_tokens = keys});
      args.cross_attention.key_mask = tensor(DType::float32, {2, keys}, constant(-kInfinity));
      expect_right(args, format);
    }
  }
}

// The mask absorbs the scores, so every key has the same weight.
TEST_P(BlockAttention, CountsAllKeysIfAllHaveTheSameFiniteMask) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const int64_t size : kHeadSizes) {
      TransformerBlockArgs args = make_with_keys(format, size, 300);
      args.cross_attention.key_mask = tensor(DType::float32, {1, 300}, constant(-3e38));
      expect_right(args, format);
    }
  }
}

// The key is one whose exponential CUDA takes from a polynomial, which would lose a NaN.
TEST_P(BlockAttention, ShowsALogitThatIsNaNOrInfinite) {
  for (const auto& [size, keys, key] : {std::tuple{24, 77, 63}, {24, 140, 127}, {64, 260, 255}}) {
    for (const double logit : {kNaN, kInfinity}) {
      TransformerBlockArgs args = make_with_keys(kBfloat16, size, keys);
      args.cross_attention.key_mask = tensor(DType::float32, {1, keys}, constant(0));
      fill(only(args.cross_attention.key_mask, 1, key), logit);
      run(args);
      for (const int64_t token : {0, 26}) {
        EXPECT_TRUE(has_nan(only(args.output, 1, token))) << logit << " among " << keys;
      }
    }
  }
}

// With few multiprocessors, a CUDA block takes several rounds of queries, some with idle
// warpgroups, and its rings wrap. Neither the queries nor the keys fill their last tile.
TEST_P(BlockAttention, TakesManyQueriesOfWideHeads) {
  int trial = 0;
  for (const auto& [size, tokens, heads] :
       {std::tuple{64, 390, 1}, {128, 270, 1}, {40, 135, 3}, {72, 135, 2}}) {
    const Sizes sizes{
        .batch = 1, .tokens = tokens, .heads = heads, .head_size = size, .context_tokens = 150};
    use_threads(1 + trial++ % 3);
    expect_right(make_cross_attention(kHigh, sizes), kHigh);
    use_threads(1 + trial++ % 3);
    expect_right(make(kBfloat16, sizes), kBfloat16);
  }
}

// CUDA's tiles of keys and queries reach past the end of their batch item.
TEST_P(BlockAttention, KeepsNaNInItsOwnBatchItemWithWideHeads) {
  TransformerBlockArgs args = make(kBfloat16, {.tokens = 90, .heads = 1, .head_size = 56});
  expect_right(args, kBfloat16);
  const Tensor clean = std::exchange(args.output, output_like(args.output));
  for (const Tensor& input : {args.x, args.context}) fill(only(only(input, 0, 1), 1, 0), kNaN);
  run(args);
  EXPECT_TRUE(is_same(only(args.output, 0, 0), only(clean, 0, 0)));
  EXPECT_TRUE(has_nan(only(only(args.output, 0, 1), 1, 89)));
}

SOLKERN_ON_EVERY_BACK_END(BlockAttention);

TEST(AttentionRounds, CoverEachTileOnceWithTheLargestFirst) {
  eval::Random random(7);
  for (int trial = 0; trial < 500; ++trial) {
    const int64_t heads = 1 + random.below(50);
    const int64_t tiles = 1 + random.below(70);
    int64_t most = 1 + random.below(3);
    const cuda::Rounds rounds(heads, tiles, most, 1 + random.below(150));
    std::vector<int> visits(heads * tiles);
    for (int number = 0; number < rounds.count(); ++number) {
      const cuda::Round round = rounds[number];
      ASSERT_TRUE(round.tiles >= 1 && round.tiles <= most &&
                  round.first_tile + round.tiles <= tiles)
          << trial;
      most = round.tiles;
      for (int i = 0; i < round.tiles; ++i) ++visits.at(round.head * tiles + round.first_tile + i);
    }
    ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), heads * tiles) << trial;
  }
}

}  // namespace
}  // namespace solkern::test
