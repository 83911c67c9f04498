#include "cuda/gemm/conversion.h"

#include <utility>

#include "core/packed_weight.h"
#include "core/views.h"
#include "cuda/gemm/tiling.h"
#include "cuda/runtime/staging.h"

namespace solkern::cuda {
namespace {

const Setting kLateConversionSetting("late_conversion", {"off", "on"}, Bits::same);
const Setting kFloat32OperandsSetting("float32_operands", {"converted", "in_place"});

#ifdef SOLKERN_EXPORTED  // The benchmark's cases have many rows.
constexpr bool kHasGemv = false;
#else
constexpr bool kHasGemv = true;
#endif

constexpr int64_t kMostLayers = 11;
constexpr int64_t kRowAlignment = 64;  // So that a slice of a row is one cache line.
constexpr unsigned kAllRows = UINT32_MAX;

Rows in_place(const Tensor& matrix) {
  return {static_cast<uint16_t*>(const_cast<void*>(matrix.data())), matrix.strides()[0], nullptr};
}

Float32Layer float32_layer(const void* weight, int64_t stride, const Weights& sizes) {
  return {static_cast<const float*>(weight), stride, nullptr, static_cast<int>(sizes.outputs),
          static_cast<int>(sizes.inputs)};
}

}  // namespace

PackedLayout::PackedLayout(Arena& arena, DType dtype, const Extents& shape)
    : norm(arena.take<float>(1)) {
  weights.outputs = round_up(shape[0], kVector);
  weights.inputs = round_up(shape[1], kVector);
  const int64_t stride = round_up(weights.inputs, kRowAlignment);
  weights.layer.weight = {arena.take<uint16_t>(weights.outputs, stride), stride, nullptr};
  if (dtype != DType::float32) return;
  weights.layer.weight.scales = arena.take<float>(weights.outputs);
  weights.layer.weight_norm = norm;
  exact = arena.take<float>(weights.outputs, weights.inputs);
  weights.float32 = float32_layer(exact, weights.inputs, weights);
}

// In place, an element is 4 bytes to read. Converted, it is 2 if it was packed, and otherwise 8
// with the conversion's own. Converting x and guarding the result are two more launches.
Float32Operands choose_float32_operands(const LaunchPlan& plan, DType dtype, int64_t rows,
                                        std::initializer_list<const Linear*> layers) {
  constexpr double kBytesInTwoLaunches = 16e6;
  if (!kHasGemv || dtype != DType::float32 || rows > kGemvRows) return Float32Operands::converted;
  double saved_by_converting = -kBytesInTwoLaunches;
  for (const Linear* layer : layers) {
    const auto elements = static_cast<double>(output_width(*layer) * input_width(*layer));
    saved_by_converting += (packed_state(*layer) != nullptr ? 2 : -4) * elements;
  }
  return static_cast<Float32Operands>(
      plan.choose(kFloat32OperandsSetting, saved_by_converting > 0 ? 0 : 1));
}

Conversion::Conversion(LaunchPlan& plan, DType dtype, int64_t zeroed_words, Float32Operands float32)
    : plan_(plan),
      dtype_(dtype),
      is_scaled_(dtype == DType::float32 && float32 == Float32Operands::converted) {
  if (!is_scaled()) return;
  opening_.waits = ConvertParams::Waits::to_start;
  opening_.word_count = zeroed_words + kMostLayers;
  opening_.words_to_clear = next_zeroed_ = plan.take<uint32_t>(opening_.word_count);
  batches_.front().waits = ConvertParams::Waits::to_raise_norms;
}

Activations Conversion::take(int64_t count, int64_t columns) {
  const int64_t stride = round_up(columns, kRowAlignment);
  const int64_t words_in_element = operand_dtype() == DType::float32 ? 2 : 1;
  return {.rows = {plan_.take<uint16_t>(count, words_in_element * stride), stride,
                   is_scaled() ? plan_.take<float>(count) : nullptr},
          .norms = {},
          .count = count,
          .columns = round_up(columns, kVector)};
}

uint32_t* Conversion::take_zeroed(int64_t count) {
  return std::exchange(next_zeroed_, next_zeroed_ + count);
}

Norms Conversion::take_norms(int64_t rows, int64_t rows_in_group) {
  if (!is_scaled() || rows == 0) return {};
  if (rows_in_group == 1) return {plan_.take<float>(rows), 1};
  return {reinterpret_cast<float*>(take_zeroed(ceil_div(rows, rows_in_group))),
          static_cast<unsigned>(rows_in_group)};
}

Weights Conversion::add_weight(const Tensor& weight) {
  Weights weights{};
  weights.outputs = round_up(weight.shape()[0], kVector);
  weights.inputs = round_up(weight.shape()[1], kVector);
  const Tensor padded = staged(plan_, weight, {weights.outputs, weights.inputs});
  if (!is_scaled()) {
    weights.layer.weight = in_place(padded);
    return weights;
  }
  const Norms norm = take_norms(weights.outputs, kAllRows);
  weights.layer.weight = take(weights.outputs, weights.inputs).rows;
  weights.layer.weight_norm = norm.largest;
  weights.float32 = float32_layer(padded.data(), padded.strides()[0], weights);
  add_job(padded, weights.layer.weight, norm);
  return weights;
}

Weights Conversion::add(const Linear& linear) {
  Weights weights{};
  if (const PackedWeight::State* packed = packed_state(linear)) {
    Arena arena(packed->device_memory.get(), LaunchPlan::kAlignment);
    const PackedLayout layout(arena, packed->dtype, packed->shape);
    weights = layout.weights;
    if (operand_dtype() == DType::float32)
      weights.layer.weight = {reinterpret_cast<uint16_t*>(layout.exact), weights.inputs, nullptr};
  } else {
    weights = add_weight(std::get<Tensor>(linear.weight));
  }

  const Tensor bias =
      is_scaled() ? staged_as_float32(plan_, linear.bias) : staged(plan_, linear.bias);
  weights.layer.bias = bias;
  if (is_scaled() && bias) {
    const Norms peak = take_norms(1, 1);
    weights.layer.bias_peak = peak.largest;
    weights.float32.bias = static_cast<const float*>(bias.data());
    add_job(staged_matrix(plan_, bias), {}, peak);
  }
  return weights;
}

Activations Conversion::add(const Tensor& matrix, int64_t rows_in_group) {
  const int64_t count = matrix.shape()[0];
  if (!is_scaled()) return {in_place(matrix), {}, count, matrix.shape()[1]};
  Activations converted = take(count, matrix.shape()[1]);
  converted.norms = take_norms(count, rows_in_group);
  add_job(matrix, converted.rows, converted.norms);
  return converted;
}

void Conversion::pack(const Tensor& weight, const PackedLayout& to) {
  const Weights& weights = to.weights;
  const Rows& rows = weights.layer.weight;
  if (!is_scaled()) return copy(plan_, weight, {rows.data, dtype_, {weights.outputs, rows.stride}});
  const MutableTensor exact(to.exact, dtype_, {weights.outputs, weights.inputs});
  copy(plan_, weight, exact);
  opening_.words_to_clear = reinterpret_cast<uint32_t*>(to.norm);
  opening_.word_count = 1;
  add_job(exact, rows, {to.norm, kAllRows});
}

void Conversion::add_job(const Tensor& matrix, const Rows& target, const Norms& norms) {
  static_assert(sizeof(ConvertParams::jobs) > kMostLayers * sizeof(ConvertParams::Job));
  ConvertParams& batch = norms.rows_in_group == 1 ? opening_ : batches_.at(filling_);
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  batch.jobs[batch.job_count++] = {.source = static_cast<const float*>(matrix.data()),
                                   .stride = matrix.strides()[0],
                                   .target = target,
                                   .norms = norms,
                                   .first_block = batch.blocks,
                                   .rows = static_cast<int>(rows),
                                   .columns = static_cast<int>(columns)};
  batch.blocks += RowBlocks::count(rows, RowBlocks::is_long(columns));
}

void Conversion::end_batch() {
  if (is_scaled() && plan_.chains_launches() && plan_.choose(kLateConversionSetting, 1) == 1)
    batches_.at(++filling_).waits = ConvertParams::Waits::to_end;
}

void Conversion::start_batch() {
  if (!is_scaled() || started_ > filling_) return;
  if (started_ == 0)
    plan_.launch(convert_kernel(), std::max<int64_t>(opening_.blocks, 1), opening_);
  const ConvertParams& batch = batches_.at(started_++);
  plan_.launch(convert_kernel(), batch.blocks, batch);
}

}  // namespace solkern::cuda
