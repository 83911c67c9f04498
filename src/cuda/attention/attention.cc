#include "cuda/attention/attention.h"

#include <cmath>
#include <tuple>

#include "core/packed_weight.h"
#include "cuda/attention/kernels.h"
#include "cuda/runtime/staging.h"

namespace solkern::cuda {

AttentionLayer::AttentionLayer(LaunchPlan& plan, Conversion& conversion, const Attention& attention,
                               int64_t batch)
    : plan_(plan),
      conversion_(conversion),
      attention_(attention),
      batch_(batch),
      head_size_(output_width(attention.query) / attention.heads),
      projections_{conversion.add(attention.query), conversion.add(attention.key),
                   conversion.add(attention.value)},
      out_(conversion.add(attention.out)) {}

// Gives every head a multiple of 8 columns, by copying the weights with zeros in between.
void AttentionLayer::pad_heads() {
  const int64_t heads = attention_.heads;
  const int64_t size = round_up(head_size_, kVector);
  const DType dtype = conversion_.operand_dtype();
  const auto pad_vector = [&](const void* data, DType type) {
    return data != nullptr ? staged(plan_, {data, type, {heads, head_size_}}).data() : nullptr;
  };
  for (Weights& weights : projections_) {
    Rows& rows = weights.layer.weight;
    const Tensor padded = staged(plan_,
                                 {rows.data,
                                  dtype,
                                  {heads, head_size_, weights.inputs},
                                  {head_size_ * rows.stride, rows.stride, 1}},
                                 {heads, size, weights.inputs});
    rows = {static_cast<uint16_t*>(const_cast<void*>(padded.data())), weights.inputs,
            static_cast<float*>(const_cast<void*>(pad_vector(rows.scales, DType::float32)))};
    View<1>& bias = weights.layer.bias;
    bias.data = const_cast<void*>(pad_vector(bias.data, bias.dtype));
    weights.outputs = heads * size;
  }
  Rows& rows = out_.layer.weight;
  const Tensor padded = staged(
      plan_, {rows.data, dtype, {out_.outputs, heads, head_size_}, {rows.stride, head_size_, 1}});
  rows.data = static_cast<uint16_t*>(const_cast<void*>(padded.data()));
  rows.stride = out_.inputs = heads * size;
}

Rows AttentionLayer::take_strips(int64_t rows) {
  constexpr int64_t kRowsInLine = 8;
  const int64_t padded_rows = round_up(rows, kRowsInLine);
  Rows strips = conversion_.take(padded_rows, projections_[0].outputs).rows;
  strips.stride = padded_rows * kVector;
  return strips;
}

std::array<Rows, 3> AttentionLayer::project(const Activations& x, const Activations& source,
                                            bool makes_plain_rows) {
  const auto take = [&](int64_t rows) {
    return makes_plain_rows ? conversion_.take(rows, projections_[0].outputs).rows
                            : take_strips(rows);
  };
  const std::array qkv = {take(x.count), take(source.count), take(source.count)};
  std::array targets = qkv;
  if (makes_plain_rows) {
    for (Rows& target : targets) target.stride = kVector;
  }
  const auto multiply = [&](const Activations& inputs, size_t first, size_t count) {
    LinearLayers(plan_, conversion_)
        .project(inputs, std::span(projections_).subspan(first, count),
                 std::span(targets).subspan(first, count),
                 makes_plain_rows ? static_cast<int>(qkv[0].stride) : kVector);
  };
  if (&x == &source) {
    multiply(x, 0, 3);
  } else {
    multiply(source, 1, 2);
    multiply(x, 0, 1);
  }
  return qkv;
}

SplitSums AttentionLayer::add(const Activations& x, const Activations& source,
                              const Tensor& residual, const Tensor& target) {
  if (head_size_ % kVector != 0) pad_heads();
  const Activations mixed = conversion_.take(x.count, out_.inputs);
  const int64_t mark = plan_.mark();
  AttentionParams params{.output = mixed.rows,
                         .dtype = conversion_.operand_dtype(),
                         .batch = batch_,
                         .queries = static_cast<int>(x.count / batch_),
                         .keys = static_cast<int>(source.count / batch_),
                         .heads = Divisor(attention_.heads),
                         .head_size = static_cast<int>(round_up(head_size_, kVector)),
                         .scale = kLog2E / std::sqrt(static_cast<float>(head_size_))};
  const AttentionKernel& kernel = attention_kernels.choose(plan_, params);
  std::tie(params.q, params.k, params.v) =
      std::tuple_cat(project(x, source, kernel.reads_plain_rows));
  conversion_.start_batch();
  params.key_mask = staged_as_float32(plan_, attention_.key_mask);
  kernel.launch(plan_, params);
  plan_.reuse_from(mark);
  return LinearLayers(plan_, conversion_).add(mixed, out_, residual, target);
}

}  // namespace solkern::cuda
