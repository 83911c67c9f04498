#include "core/views.h"
#include "support/block_test.h"
#include "support/hard_operands.h"

namespace solkern::test {
namespace {

class TransformerBlock : public BlockTest {};

TEST_P(TransformerBlock, TakesAnySizes) {
  const std::array<int64_t, 7> head_sizes = {24, 64, 128, 1, 7, 40, 97};
  for (int trial = 0; trial < trials(28, 9); ++trial) {
    use_threads(1 + trial % 3);
    const NumberFormat format = formats()[trial % formats().size()];
    TransformerBlockArgs args = make(format, {.batch = 1 + random_.below(2),
                                              .tokens = 1 + random_.below(trial % 5 == 0 ? 4 : 200),
                                              .width = 16 + random_.below(80),
                                              .heads = 1 + random_.below(3),
                                              .head_size = head_sizes[trial % 7],
                                              .context_tokens = 1 + random_.below(110),
                                              .context_width = 1 + random_.below(100),
                                              .hidden = 1 + random_.below(100)});
    if (trial % 3 == 0) args.activation = Activation::gelu_tanh;
    if (trial % 6 == 0) args.norm2 = {};
    expect_right(args, format);
  }
}

// Self attention has tiles of 64 keys here, and cross attention one of 80.
TEST_P(TransformerBlock, IsRightInEveryConfiguration) {
  for (const NumberFormat& format : formats()) {
    with_every_setting(
        [&] { expect_right(make(format, {.batch = 1, .tokens = 140, .heads = 4}), format); });
    for (const int64_t size : {40, 64, 80, 128}) {
      expect_right(make(format, {.batch = 1, .tokens = 250, .heads = 1, .head_size = size}),
                   format);
    }
  }
}

// With 800 keys, the product with the values can be in int16 too.
TEST_P(TransformerBlock, TakesLargeHeadsOnTheCpu) {
  if (is_on_cuda()) {
    const TransformerBlockArgs args = make(kHigh, {.head_size = 129});
    EXPECT_TRUE(is_refused([&] { run(args); }, "head size must be from 1 to 128, got 129"));
    return;
  }
  for (const NumberFormat& format : formats()) {
    for (const int64_t size : {129, 160, 256}) {
      const Sizes sizes{
          .batch = 1, .tokens = 37, .heads = 2, .head_size = size, .context_tokens = 800};
      expect_right(make(format, sizes), format);
    }
  }
}

TEST_P(TransformerBlock, TakesEmptyTensors) {
  expect_right(make(kHigh, {.batch = 0}), kHigh);
  expect_right(make(kHigh, {.tokens = 0}), kHigh);
  expect_right(make(kHigh, {.context_tokens = 0}), kHigh);
}

TEST_P(TransformerBlock, TakesPackedWeights) {
  for (const NumberFormat& format : formats()) {
    TransformerBlockArgs args = make(format, {.batch = 1, .head_size = 20});
    const reference::Array values = expected(args);
    const auto pack_layer = [&](Linear& layer) {
      layer.weight = pack(std::get<Tensor>(layer.weight), format.precision);
    };
    for (Attention* attention : {&args.self_attention, &args.cross_attention}) {
      for (Linear* layer : {&attention->query, &attention->key, &attention->value, &attention->out})
        pack_layer(*layer);
    }
    for (Linear* layer : {&args.gate, &args.down}) pack_layer(*layer);  // `up` stays a tensor.
    run(args);
    EXPECT_TRUE(is_within_bounds(args.output, values, format)) << format;
  }
}

TEST_P(TransformerBlock, NormalisesRowsWhoseMeanIsFarFromZero) {
  for (const NumberFormat& format : formats({kHigh, kHighest})) {
    const TransformerBlockArgs args = make(format, {});
    transform(args.x, [](double x) { return x + 300; });
    run(args);
    // The mean would hide any error.
    reference::Array values = expected(args);
    for (int64_t row = 0; row < values.rows(); ++row) {
      for (double& value : values[row]) value -= 300;
    }
    transform(args.output, [](double y) { return y - 300; });
    EXPECT_TRUE(is_within_bounds(args.output, values, format)) << format;
  }
}

TEST_P(TransformerBlock, IsAccurateWithLargeLogits) {
  for (const NumberFormat& format : formats({kHigh, kHighest, kFloat16})) {
    for (const double factor : {2.0, 4.0}) {
      const TransformerBlockArgs args = make(format, {});
      multiply(weight_of(args.self_attention.query), factor);
      multiply(weight_of(args.cross_attention.query), factor);
      run(args);
      // On CUDA q and k have float16's bits, as in TF32, and a logit's error grows with its size.
      EXPECT_TRUE(is_within_bounds(args.output, expected(args), format, is_on_cuda() ? factor : 1))
          << format << " × " << factor;
    }
  }
}

// On one multiprocessor, each of CUDA's warps streams several tiles of queries past the 77 keys.
TEST_P(TransformerBlock, TakesManyQueriesForFewKeys) {
  use_threads(1);
  for (const int64_t size : {16, 40, 128}) {
    const Sizes sizes{.batch = 1,
                      .tokens = size < 64 ? 650 : 300,
                      .width = 16,
                      .heads = 1,
                      .head_size = size,
                      .hidden = 8};
    expect_right(make(kHigh, sizes), kHigh);
  }
}

// One key has huge values, in half of the columns, and almost no weight.
TEST_P(TransformerBlock, IsAccurateBesideAHugeValueThatIsIgnored) {
  for (const NumberFormat& format : formats({kHigh, kHighest})) {
    TransformerBlockArgs args = make_cross_attention(format, {.batch = 1, .tokens = 20});
    const Tensor value = weight_of(args.cross_attention.value);
    fill(only(args.context, 2, 0), 0);
    fill(only(only(args.context, 1, 5), 2, 0), 1e4);
    fill(only(weight_of(args.cross_attention.key), 1, 0), 0);
    fill(only(value.sliced(0, 0, 36), 1, 0), 0);
    args.cross_attention.key_mask = tensor(DType::float32, {1, 77}, constant(0));
    fill(only(args.cross_attention.key_mask, 1, 5), -12);
    expect_right(args, format);
  }
}

// Half the rows of the key and value weights are zero on the context's large channels, and only
// those rows matter.
TEST_P(TransformerBlock, IsAccurateInProjectionsThatReadOnlySmallChannels) {
  for (const NumberFormat& format : formats({kHigh, kHighest})) {
    for (const double factor : {30.0, 1e3}) {
      const TransformerBlockArgs args =
          make_cross_attention(format, {.batch = 1, .tokens = 20, .context_width = 128});
      const Attention& attention = args.cross_attention;
      for (int64_t channel = 0; channel < 128; channel += 8) {
        multiply(only(args.context, 2, channel), factor);
        for (int64_t row = 0; row < 72; row += 2) {
          for (const Linear& layer : {attention.key, attention.value}) {
            fill(only(only(weight_of(layer), 0, row), 1, channel), 0);
          }
        }
      }
      for (int64_t row = 1; row < 72; row += 2) {
        fill(only(weight_of(attention.query), 0, row), 0);
        fill(only(weight_of(attention.out), 1, row), 0);
      }
      expect_right(args, format);
    }
  }
}

// Each step's large channels meet only small values in the other operand, by more than float16 can
// hold.
TEST_P(TransformerBlock, IsAccurateWithChannelsOfAnySize) {
  using Change = std::function<void(const TransformerBlockArgs&, double)>;
  const auto inputs = [](const Linear& layer, double factor) {
    multiply(weight_of(layer).sliced(1, 0, 5), factor);
  };
  const auto outputs = [](const Linear& layer, double factor) {
    multiply(weight_of(layer).sliced(0, 0, 5), factor);
    if (layer.bias) multiply(layer.bias.sliced(0, 0, 5), factor);
  };
  const auto normalised = [&](const LayerNorm& norm, std::initializer_list<Linear> readers,
                              double factor) {
    for (const Tensor& vector : {norm.weight, norm.bias}) multiply(vector.sliced(0, 0, 5), factor);
    for (const Linear& layer : readers) inputs(layer, 1 / factor);
  };
  const std::vector<Change> changes = {
      [&](const auto& a, double factor) {
        const Attention& self = a.self_attention;
        normalised(a.norm1, {self.query, self.key, self.value}, factor);
      },
      [&](const auto& a, double factor) { normalised(a.norm2, {a.cross_attention.query}, factor); },
      [&](const auto& a, double factor) {
        normalised(a.norm3, {a.gate, a.up}, factor);
      },
      [&](const auto& a, double factor) {
        multiply(a.context.sliced(2, 0, 5), factor);
        inputs(a.cross_attention.key, 1 / factor);
        inputs(a.cross_attention.value, 1 / factor);
      },
      [&](const auto& a, double factor) {
        outputs(a.self_attention.query, factor);
        outputs(a.self_attention.key, 1 / factor);
      },
      [&](const auto& a, double factor) {
        outputs(a.cross_attention.value, factor);
        inputs(a.cross_attention.out, 1 / factor);
      }};
  for (size_t change = 0; change < changes.size(); ++change) {
    for (const double factor : {1e2, 1e4, 1e6, 1e12, 1e-9}) {
      SCOPED_TRACE(format_text("change {} by {}", change, factor));
      TransformerBlockArgs args =
          make(kHigh, {.tokens = 11, .head_size = 21, .context_tokens = 9, .hidden = 40});
      args.cross_attention.key_mask = tensor(DType::float32, {2, 9});
      changes[change](args, factor);
      expect_right(args, kHigh);
    }
  }
}

// The inner width and the hidden width are each more than CUDA's fallback takes at a time.
TEST_P(TransformerBlock, KeepsAnOutliersFallbackInItsOwnBatchItem) {
  TransformerBlockArgs args =
      make(kHigh, {.batch = 3, .tokens = 5, .heads = 23, .context_tokens = 7, .hidden = 520});
  for (const Linear& layer : {args.cross_attention.key, args.cross_attention.value}) {
    fill(only(weight_of(layer), 1, 0), 0);
  }
  run(args);
  const Tensor before = std::exchange(args.output, output_like(args.output));
  fill(only(only(args.context, 0, 1), 2, 0), 1e12);
  expect_right(args, kHigh);
  for (const int64_t item : {0, 2}) {
    EXPECT_TRUE(is_same(only(args.output, 0, item), only(before, 0, item))) << item;
  }
}

// On CUDA a warp normalises a row of up to 1,280 columns, and a block keeps one of up to 5,120.
TEST_P(TransformerBlock, TakesLongRows) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    for (const int64_t width : {1280, 1283, 5125}) {
      const Sizes sizes{.tokens = 2, .width = width, .heads = 1, .context_tokens = 2, .hidden = 8};
      expect_right(make(format, sizes), format);
    }
  }
}

// The LayerNorm after each attention layer joins that layer's splits on CUDA.
TEST_P(TransformerBlock, TakesFewTokensWithManyHeads) {
  for (const NumberFormat& format : formats({kHigh, kBfloat16})) {
    const Sizes sizes{.batch = 1, .tokens = 5, .heads = 3, .head_size = 128, .context_tokens = 3};
    const TransformerBlockArgs args = make(format, sizes);
    with_every_setting([&] { expect_right(args, format); });
  }
}

// A key bias adds the same to all of a query's logits, here more than float16 can hold.
TEST_P(TransformerBlock, IsUnaffectedByLogitsPastFloat16sRange) {
  TransformerBlockArgs args = make(kFloat16, {});
  const auto first_row = [](const Linear& layer) {
    return only(std::get<Tensor>(layer.weight), 0, 0);
  };
  for (const Linear& layer : {args.self_attention.query, args.self_attention.key}) {
    fill(first_row(layer), 0);
    fill(only(layer.bias, 0, 0), 260);
  }
  expect_right(args, kFloat16);
}

TEST_P(TransformerBlock, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const NumberFormat& format : formats()) {
      TransformerBlockArgs args = make(format, {.tokens = 9, .context_tokens = 5});
      args.cross_attention.key_mask = repeated(tensor(format.dtype, {2, 5}), 0);
      args.context = repeated(args.context, 0);
      expect_right(args, format);
    }
  }
}

TEST_P(TransformerBlock, TakesMoreThan65535Heads) {
  TransformerBlockArgs args = make(kHigh, {.batch = 4100,
                                           .tokens = 1,
                                           .width = 16,
                                           .heads = 16,
                                           .head_size = 2,
                                           .context_tokens = 2,
                                           .context_width = 4,
                                           .hidden = 4});
  args.cross_attention.key_mask = tensor(DType::float32, {4100, 2});
  run(args);
  const std::vector<int64_t> last_rows = reference::consecutive(4090, 10);
  EXPECT_TRUE(is_close(args.output.sliced(0, 4090, 4100),
                       reference::transformer_block(args, last_rows), kHigh.bound));
  EXPECT_FALSE(has_nan(args.output));
}

TEST_P(TransformerBlock, KeepsNaNInItsOwnBatchItem) {
  for (const NumberFormat& format : formats()) {
    TransformerBlockArgs args = make(format, {.batch = 4, .tokens = 21, .head_size = 21});
    run(args);
    const Tensor clean = std::exchange(args.output, output_like(args.output));
    fill(only(only(only(args.x, 0, 1), 1, 0), 2, 0), kNaN);
    fill(only(only(only(args.context, 0, 3), 1, 0), 2, 0), kNaN);
    run(args);
    for (const int64_t item : {0, 2}) {
      EXPECT_TRUE(is_same(only(args.output, 0, item), only(clean, 0, item))) << format;
      EXPECT_TRUE(has_nan(only(only(args.output, 0, item + 1), 1, 20))) << format;
    }
  }
}

TEST_P(TransformerBlock, RefusesBadArguments) {
  const auto refuses = [&](const std::string& text, const auto& spoil) {
    TransformerBlockArgs args = make(kHigh, {});
    spoil(args);
    EXPECT_TRUE(is_refused([&] { run(args); }, "transformer_block: " + text));
  };
  refuses("self_attention.heads must divide the 72 rows",
          [](auto& a) { a.self_attention.heads = 5; });
  refuses("cross_attention.key.weight must have shape [72, 40], got [72, 64]",
          [](auto& a) { a.cross_attention = a.self_attention; });
  refuses("norm3.bias must have shape [64]", [](auto& a) { a.norm3.bias = a.gate.bias; });
  refuses("norm_eps must not be negative", [](auto& a) { a.norm_eps = -1; });
  refuses(is_on_cuda() ? "self_attention.query's head size must be from 1 to 128, got 257"
                       : "self_attention.query's head size must be from 1 to 256, got 257",
          [&](auto& a) { a = make(kHigh, {.head_size = 257}); });
}

SOLKERN_ON_EVERY_BACK_END(TransformerBlock);

// With enough keys for the values and probabilities to be int16.
class LongAttentionOnCpu : public TransformerBlock {
 protected:
  // The context's first 8 channels make the keys, and its other 24 are the values.
  TransformerBlockArgs make_with_values(int64_t keys, const RowFill& values) {
    TransformerBlockArgs args = make_cross_attention(
        kHigh, {.batch = 1, .tokens = 4, .heads = 1, .context_tokens = keys, .context_width = 32});
    copy(tensor(DType::float32, {keys, 24}, values), args.context.sliced(2, 8, 32));
    fill(weight_of(args.cross_attention.key).sliced(1, 8, 32), 0);
    args.cross_attention.value.weight = tensor(DType::float32, {24, 32}, identity(8));
    args.cross_attention.key_mask = tensor(DType::float32, {1, keys}, constant(0));
    return args;
  }
};

TEST_P(LongAttentionOnCpu, TakesAnySizes) {
  for (const auto& [keys, head_size] : {std::pair{1001, 7}, {1536, 40}, {7105, 24}}) {
    expect_right(make_cross_attention(kHigh, {.tokens = 20,
                                              .heads = 1,
                                              .head_size = head_size,
                                              .context_tokens = keys,
                                              .context_width = 24}),
                 kHigh);
  }
}

// The output reads one class of the values' columns, and each class of keys has its own mask.
TEST_P(LongAttentionOnCpu, IsAccurateOnHardValuesAndProbabilities) {
  constexpr std::array kMasks = {0.0, 0.0, 0.0, -3.0, -7.0, -10.0, -20.0, -kInfinity};
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t period = 1 + random_.below(6);
    const TransformerBlockArgs args =
        make_with_values(800 + random_.below(800), hard_operand(random_, period));
    const Attention& attention = args.cross_attention;
    multiply(weight_of(attention.key), static_cast<double>(random_.below(3)));
    std::array<double, 4> masks{};
    for (size_t i = 1; i < masks.size(); ++i) masks[i] = kMasks[random_.below(kMasks.size())];
    int64_t key = 0;
    transform(attention.key_mask, [&](double) { return masks[key++ / period % 4]; });
    for (int64_t column = 0; column < 24 && trial % 2 == 0; ++column) {
      if (column / period % 4 != 0) fill(only(weight_of(attention.out), 1, column), 0);
    }
    expect_right(args, kHigh);
  }
}

// Every block of keys has a peak, beside many alike keys that would all round the same way.
TEST_P(LongAttentionOnCpu, CountsAlikeKeysBesideManyPeaks) {
  for (const double gap : {4.0, 6.5, 8.9, 10.1}) {
    const TransformerBlockArgs args = make_with_values(1920, constant(1));
    fill(weight_of(args.cross_attention.key), 0);
    for (int64_t key = 0; key < 1920; key += 48) {
      fill(only(args.cross_attention.key_mask, 1, key), gap);
      fill(only(args.context, 1, key), -0.5);
    }
    expect_right(args, kHigh);
  }
}

SOLKERN_ON_EVERY_CPU(LongAttentionOnCpu);

}  // namespace
}  // namespace solkern::test
