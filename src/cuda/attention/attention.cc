#include "cuda/attention/attention.h"

#include <cmath>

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

SplitSums AttentionLayer::add(const Activations& x, const Activations& source,
                              const Tensor& residual, const Tensor& target) {
  if (head_size_ % kVector != 0) pad_heads();
  const LinearLayers linear(plan_, conversion_);
  const Activations mixed = conversion_.take(x.count, out_.inputs);
  const int64_t mark = plan_.mark();
  const std::array qkv = {take_strips(x.count), take_strips(source.count),
                          take_strips(source.count)};
  if (&x == &source) {
    linear.project(x, projections_, qkv);
  } else {
    linear.project(source, std::span(projections_).last(2), std::span(qkv).last(2));
    linear.project(x, std::span(projections_).first(1), std::span(qkv).first(1));
  }
  conversion_.start_batch();

  attention_kernels.launch(plan_, {.q = qkv[0],
                                   .k = qkv[1],
                                   .v = qkv[2],
                                   .output = mixed.rows,
                                   .key_mask = staged_as_float32(plan_, attention_.key_mask),
                                   .dtype = conversion_.operand_dtype(),
                                   .batch = batch_,
                                   .queries = static_cast<int>(x.count / batch_),
                                   .keys = static_cast<int>(source.count / batch_),
                                   .heads = Divisor(attention_.heads),
                                   .head_size = static_cast<int>(round_up(head_size_, kVector)),
                                   .scale = kLog2E / std::sqrt(static_cast<float>(head_size_))});
  plan_.reuse_from(mark);
  return linear.add(mixed, out_, residual, target);
}

}  // namespace solkern::cuda
