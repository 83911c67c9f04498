#include "cuda/gemm/conversion.h"

#include <utility>

#include "core/packed_weight.h"
#include "core/views.h"
#include "cuda/runtime/staging.h"

namespace solkern::cuda {
namespace {

const Setting kLateConversionSetting("late_conversion", {"off", "on"}, Bits::same);

constexpr int64_t kMostLayers = 11;
constexpr int64_t kRowAlignment = 64;  // So that a slice of a row is one cache line.

Rows in_place(const Tensor& matrix) {
  return {static_cast<uint16_t*>(const_cast<void*>(matrix.data())), matrix.strides()[0], nullptr};
}

Norms one_group(float* largest) { return {largest, UINT32_MAX}; }

}  // namespace

PackedLayout::PackedLayout(Arena& arena, DType dtype, const Extents& shape)
    : norm(arena.take<float>(1)) {
  weights.outputs = round_up(shape[0], kVector);
  weights.inputs = round_up(shape[1], kVector);
  const int64_t stride = round_up(weights.inputs, kRowAlignment);
  weights.layer.weight = {arena.take<uint16_t>(weights.outputs, stride), stride,
                          dtype == DType::float32 ? arena.take<float>(weights.outputs) : nullptr};
  weights.layer.weight_norm = norm;
}

Conversion::Conversion(LaunchPlan& plan, DType dtype, int64_t norm_groups)
    : plan_(plan), dtype_(dtype), is_scaled_(dtype == DType::float32) {
  if (!is_scaled_) return;
  const int64_t norms = norm_groups + 2 * kMostLayers;
  next_norm_ = plan.take<float>(norms);
  plan.zero(next_norm_, norms * static_cast<int64_t>(sizeof(float)));
}

Activations Conversion::take(int64_t count, int64_t columns) {
  const int64_t stride = round_up(columns, kRowAlignment);
  return {.rows = {plan_.take<uint16_t>(count, stride), stride,
                   is_scaled_ ? plan_.take<float>(count) : nullptr},
          .norms = {},
          .count = count,
          .columns = round_up(columns, kVector)};
}

Norms Conversion::take_norms(int64_t rows, int64_t rows_in_group) {
  if (!is_scaled_ || rows == 0) return {};
  return {std::exchange(next_norm_, next_norm_ + ceil_div(rows, rows_in_group)),
          static_cast<unsigned>(rows_in_group)};
}

Tensor Conversion::padded_weight(const Tensor& weight) {
  return staged(plan_, weight,
                {round_up(weight.shape()[0], kVector), round_up(weight.shape()[1], kVector)});
}

Weights Conversion::add(const Linear& linear) {
  Weights weights{};
  if (const PackedWeight::State* packed = packed_state(linear)) {
    Arena arena(packed->device_memory.get(), LaunchPlan::kAlignment);
    weights = PackedLayout(arena, packed->dtype, packed->shape).weights;
  } else {
    const Tensor weight = padded_weight(std::get<Tensor>(linear.weight));
    weights = {{}, weight.shape()[0], weight.shape()[1]};
    if (is_scaled_) {
      weights.layer.weight = take(weights.outputs, weights.inputs).rows;
      weights.layer.weight_norm = next_norm_;
      add_job(weight, weights.layer.weight, one_group(next_norm_++));
    } else {
      weights.layer.weight = in_place(weight);
    }
  }

  const Tensor bias =
      is_scaled_ ? staged_as_float32(plan_, linear.bias) : staged(plan_, linear.bias);
  weights.layer.bias = bias;
  if (is_scaled_) {
    weights.layer.bias_peak = next_norm_;
    const Norms peak = one_group(next_norm_++);
    if (bias) add_job(staged_matrix(plan_, bias), {}, peak);
  }
  return weights;
}

Activations Conversion::add(const Tensor& tensor, int64_t rows_in_group) {
  const Tensor matrix = staged_matrix(plan_, tensor);
  const int64_t count = matrix.shape()[0];
  if (!is_scaled_) return {in_place(matrix), {}, count, matrix.shape()[1]};
  Activations converted = take(count, matrix.shape()[1]);
  converted.norms = take_norms(count, rows_in_group);
  add_job(matrix, converted.rows, converted.norms);
  return converted;
}

void Conversion::pack(const Tensor& weight, const PackedLayout& to) {
  const Rows& rows = to.weights.layer.weight;
  if (is_scaled_) {
    plan_.zero(to.norm, sizeof(float));
    add_job(padded_weight(weight), rows, one_group(to.norm));
  } else {
    copy(plan_, weight, {rows.data, dtype_, {to.weights.outputs, rows.stride}});
  }
}

void Conversion::add_job(const Tensor& matrix, const Rows& target, const Norms& norms) {
  ConvertParams& batch = batches_.at(filling_);
  batch.jobs[batch.job_count++] = {.source = static_cast<const float*>(matrix.data()),
                                   .stride = matrix.strides()[0],
                                   .target = target,
                                   .norms = norms,
                                   .first_row = batch.rows,
                                   .columns = static_cast<int>(matrix.shape()[1])};
  batch.rows += matrix.shape()[0];
}

void Conversion::end_batch() {
  if (is_scaled_ && plan_.chains_launches() && plan_.choose(kLateConversionSetting, 1) == 1)
    batches_.at(++filling_).overlaps = true;
}

void Conversion::start_batch() {
  static_assert(sizeof(ConvertParams::jobs) > 2 * kMostLayers * sizeof(ConvertParams::Job));
  if (started_ > filling_) return;
  const ConvertParams& batch = batches_.at(started_++);
  plan_.launch(convert_kernel(), ceil_div(batch.rows, kRowsInBlock), batch);
}

}  // namespace solkern::cuda
