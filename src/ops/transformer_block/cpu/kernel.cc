// The transformer block on the CPU:
//
//   x += out₁(attention(queries, keys and values from LayerNorm₁(x)))
//   x += out₂(attention(queries from LayerNorm₂(x); keys and values from the context))
//   x += down(activation(gate(LayerNorm₃(x))) ∘ up(LayerNorm₃(x)))
//
// x stays in float32 throughout. Batch items go in micro-batches, which bounds the workspace.
#include <cmath>

#include "cpu/arithmetic.h"
#include "cpu/attention.h"
#include "cpu/feed_forward.h"
#include "cpu/parallel.h"
#include "ops/transformer_block/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMicroBatchRows = 4096;

// The mean is taken out before the variance is summed, so a large one costs no accuracy.
void normalise(const float* x, int64_t width, float eps, const float* weight, const float* bias,
               float* to) {
  const auto count = static_cast<float>(width);
  Vector sum = zeros();
  for (int64_t i = 0; i < width; i += kLanes) sum = sum + load_first(x + i, width - i);
  const Vector mean = splat(sum_of_lanes(sum) / count);
  Vector squares = zeros();
  for (int64_t i = 0; i < width; i += kLanes) {
    store(load(x + i) - mean, to + i);
    const Vector centred = load_first(to + i, width - i);
    squares = hn::MulAdd(centred, centred, squares);
  }
  const Vector factor = splat(1.0F / std::sqrt(sum_of_lanes(squares) / count + eps));
  for (int64_t i = 0; i < width; i += kLanes) {
    store(hn::MulAdd(load(to + i) * factor, load(weight + i), load(bias + i)), to + i);
  }
}

// The sizes of one micro-batch.
struct MicroBatchSizes {
  explicit MicroBatchSizes(const TransformerBlockParams& p)
      : arithmetic(linear_arithmetic(kIsa, p.args.x.dtype(), p.args.precision)),
        keys(std::max(p.tokens, p.context_tokens)),
        items(even_share(p.batch,
                         std::max<int64_t>(kMicroBatchRows / std::max<int64_t>(keys, 1), 1))),
        input_width(std::max(p.width, p.context_width)),
        inner(std::max(p.self_width, p.cross_width)),
        intermediate_width(std::max(inner, p.hidden)),
        head_size(std::max(p.self_width / p.args.self_attention.heads,
                           p.cross_width / p.args.cross_attention.heads)) {}

  Arithmetic arithmetic;
  int64_t keys;
  int64_t items;
  int64_t input_width;
  int64_t inner;
  int64_t intermediate_width;
  int64_t head_size;
};

class TransformerBlock {
 public:
  TransformerBlock(Arena& arena, int threads, const TransformerBlockParams& params)
      : p_(params),
        args_(params.args),
        sizes_(params),
        engine_(arena, threads_for(params, threads), sizes_.arithmetic,
                std::max(sizes_.input_width, sizes_.intermediate_width)),
        attention_(
            arena, engine_.threads(),
            {sizes_.keys, sizes_.head_size, allows_int16(kIsa, args_.x.dtype(), args_.precision)}),
        norm_(arena, 2, p_.width),
        x_(arena, sizes_.items * p_.tokens, p_.width),
        input_(arena, sizes_.arithmetic, sizes_.items * sizes_.keys, sizes_.input_width),
        intermediate_(arena, sizes_.arithmetic, sizes_.items * p_.tokens,
                      sizes_.intermediate_width),
        q_(arena, sizes_.items * p_.tokens, sizes_.inner),
        k_(arena, sizes_.items * sizes_.keys, sizes_.inner),
        v_(arena, sizes_.items * sizes_.keys, sizes_.inner) {}

  void run() {
    for (first_item_ = 0; first_item_ < p_.batch; first_item_ += sizes_.items) {
      items_ = std::min(sizes_.items, p_.batch - first_item_);

      layer_norm(args_.norm1, /*loads_x=*/true);
      q_.project(engine_, input_, args_.self_attention.query, args_.self_attention.heads);
      add_attention(args_.self_attention, p_.tokens);

      layer_norm(args_.norm2);
      q_.project(engine_, input_, args_.cross_attention.query, args_.cross_attention.heads);
      load_context();
      add_attention(args_.cross_attention, p_.context_tokens);

      layer_norm(args_.norm3);
      gate_and_up(engine_, input_, args_.gate, args_.up, args_.activation, intermediate_);
      add_layer(args_.down, /*is_last=*/true);
    }
  }

 private:
  static int threads_for(const TransformerBlockParams& p, int threads) {
    const double for_x = product_of(p.width, 4 * p.self_width + 2 * p.cross_width + 3 * p.hidden);
    const double for_context = product_of(2, p.context_width, p.cross_width);
    const double attention =
        product_of(2, p.tokens, p.self_width) + product_of(2, p.context_tokens, p.cross_width);
    return threads_for_work(threads,
                            product_of(p.batch, p.tokens, for_x + attention) +
                                product_of(p.batch, p.context_tokens, for_context),
                            for_x + for_context);
  }

  void layer_norm(const LayerNorm& norm, bool loads_x = false) {
    float* weight = norm_.row(0);
    float* bias = norm_.row(1);
    std::fill_n(weight, padded(p_.width), 1.0F);
    std::fill_n(bias, padded(p_.width), 0.0F);
    if (norm.weight) load_row(matrix_of(norm.weight, {kColumn}), p_.width, weight);
    if (norm.bias) load_row(matrix_of(norm.bias, {kColumn}), p_.width, bias);
    engine_.prepare(input_, items_ * p_.tokens, p_.width, [&](int64_t row, float* values) {
      if (loads_x) load_row(row_of(args_.x, first_item_ * p_.tokens + row), p_.width, x_.row(row));
      normalise(x_.row(row), p_.width, args_.norm_eps, weight, bias, values);
    });
  }

  void load_context() {
    engine_.prepare(input_, items_ * p_.context_tokens, p_.context_width,
                    [&](int64_t row, float* values) {
                      load_row(row_of(args_.context, first_item_ * p_.context_tokens + row),
                               p_.context_width, values);
                    });
  }

  // Takes the queries from q_, and the keys' source from input_.
  void add_attention(const Attention& attention, int64_t keys) {
    k_.project(engine_, input_, attention.key, attention.heads);
    v_.project(engine_, input_, attention.value, attention.heads);
    const Matrix mask = attention.key_mask
                            ? matrix_of(attention.key_mask, {kRow, kColumn}).from(first_item_)
                            : Matrix{};
    attention_.attend({q_, k_, v_, items_, p_.tokens, keys, mask, intermediate_});
    engine_.prepare(intermediate_, items_ * p_.tokens, input_width(attention.out),
                    [](int64_t, float*) {});
    add_layer(attention.out);
  }

  // x += layer(intermediate_)
  void add_layer(const Linear& layer, bool is_last = false) const {
    engine_.multiply(intermediate_, {&layer}, [&](const OutputTile& sums) {
      for (int64_t i = 0; i < sums.rows; ++i) {
        const int64_t row = sums.first_row + i;
        float* x = x_.row(row) + sums.first_column;
        float* to = is_last ? sums.row(i) : x;
        for (int64_t at = 0; at < sums.columns; at += kLanes) {
          store(load(x + at) + load(sums.row(i) + at), to + at);
        }
        if (!is_last) continue;
        store_row(to, sums.columns,
                  row_of(args_.output, first_item_ * p_.tokens + row).from(0, sums.first_column));
      }
    });
  }

  const TransformerBlockParams& p_;
  const TransformerBlockArgs& args_;
  MicroBatchSizes sizes_;
  LinearEngine engine_;
  AttentionEngine attention_;
  FloatRows norm_;  // A LayerNorm's weight and bias.
  FloatRows x_;
  Activations input_;         // Normalised x, or the context.
  Activations intermediate_;  // Attention's output, or the hidden layer.
  HeadRows q_;
  HeadRows k_;
  HeadRows v_;
  int64_t first_item_ = 0;
  int64_t items_ = 0;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t transformer_block_cpu<Isa::SOLKERN_ISA>(const Call& call,
                                               const TransformerBlockParams& params) {
  return call.launch<cpu::HWY_NAMESPACE::TransformerBlock>(params);
}

}  // namespace solkern
