// The fixture of the transformer block's tests.
#pragma once

#include "core/views.h"
#include "support/op_test.h"

namespace solkern::test {

class BlockTest : public OpTest {
 protected:
  struct Sizes {
    int64_t batch = 2;
    int64_t tokens = 110;
    int64_t width = 64;
    int64_t heads = 3;
    int64_t head_size = 24;
    int64_t context_tokens = 77;
    int64_t context_width = 40;
    int64_t hidden = 96;
  };

  TransformerBlockArgs make(const NumberFormat& format, const Sizes& s) {
    const DType dtype = format.dtype;
    const auto norm = [&] {
      return LayerNorm{tensor(dtype, {s.width}, uniform(0.5, 1.5)),
                       tensor(dtype, {s.width}, scaled(0.2))};
    };
    const auto attention = [&](int64_t source_width, bool has_biases) {
      const int64_t inner = s.heads * s.head_size;
      return Attention{.heads = s.heads,
                       .query = linear(dtype, inner, s.width, has_biases),
                       .key = linear(dtype, inner, source_width, has_biases),
                       .value = linear(dtype, inner, source_width, has_biases),
                       .out = linear(dtype, s.width, inner, true)};
    };
    return {.x = tensor(dtype, {s.batch, s.tokens, s.width}),
            .context = tensor(dtype, {s.batch, s.context_tokens, s.context_width}),
            .norm1 = norm(),
            .self_attention = attention(s.width, true),
            .norm2 = norm(),
            .cross_attention = attention(s.context_width, false),
            .norm3 = norm(),
            .gate = linear(dtype, s.hidden, s.width, true),
            .up = linear(dtype, s.hidden, s.width, true),
            .down = linear(dtype, s.width, s.hidden, true),
            .precision = format.precision,
            .output = output(dtype, {s.batch, s.tokens, s.width})};
  }

  static Tensor weight_of(const Linear& layer) { return std::get<Tensor>(layer.weight); }

  // A block whose output is its cross attention alone, so that nothing larger hides an error.
  TransformerBlockArgs make_cross_attention(const NumberFormat& format, const Sizes& sizes) {
    TransformerBlockArgs args = make(format, sizes);
    multiply(args.x, 1e-6);
    for (const Linear& layer : {args.self_attention.out, args.down}) {
      fill(weight_of(layer), 0);
      fill(layer.bias, 0);
    }
    fill(args.cross_attention.out.bias, 0);
    return args;
  }

  static reference::Array expected(const TransformerBlockArgs& args) {
    return reference::transformer_block(args, reference::consecutive(0, row_count(args.x)));
  }

  // A row passes through a dozen roundings to bfloat16, so the worst one is well above the mean. It
  // is held to float16's bound, times 8 for the three bits that bfloat16 lacks.
  static testing::AssertionResult is_within_bounds(const Tensor& output,
                                                   const reference::Array& right,
                                                   const NumberFormat& format,
                                                   double amplification = 1) {
    const double row_bound = format.dtype == DType::bfloat16 ? 8 * kFloat16.bound : format.bound;
    const auto rows = is_close(output, right, amplification * row_bound);
    return rows ? is_close_as_a_whole(output, right, format.bound) : rows;
  }

  void run(const TransformerBlockArgs& args) {
    OpTest::run(transformer_block, transformer_block_workspace_size, args);
  }

  void expect_right(const TransformerBlockArgs& args, const NumberFormat& format) {
    run(args);
    EXPECT_TRUE(is_within_bounds(args.output, expected(args), format))
        << format << " x " << to_string(args.x.shape()) << " context "
        << to_string(args.context.shape());
  }
};

}  // namespace solkern::test
