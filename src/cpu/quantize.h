// Scaled int16 operands, and the facts about them from which linear_block.h decides whether a
// product is accurate. docs/numerics.md has the argument.
//
// A block of a row is scaled so that its L2 norm is at most kInt16Norm. By Cauchy–Schwarz, the
// product of two blocks then fits in int32. Sizes in this file are in the units of the integers.
#pragma once

#include <cmath>
#include <limits>

#include "cpu/paired_int16.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

inline constexpr float kInt16Norm = 46000.0F;

// The standard deviation that rounding may give a dot product, as a share of Σ|a·b|. TF32's bound
// is 1e-3. The 16-bit dtypes follow the size of their own roundings.
constexpr float int16_tolerance(DType dtype) {
  if (dtype == DType::float32) return 1e-3F;
  return dtype == DType::bfloat16 ? 2e-3F : 6e-4F;
}

// Whether a sum of squares is safe to take a scale from. NaN is not.
constexpr bool has_usable_norm(float squares) { return squares > 1e-28F && squares < 1e36F; }

struct BlockStatistics {
  // What the integers are multiplied by to restore the block. It is 0 for a block of zeros. It is
  // NaN for a block that cannot be scaled, so that every product with the block fails its test.
  float scale = 0;
  // The mean and the standard deviation of the elements' magnitudes.
  float mean = 0;
  float deviation = 0;
  // The standard deviation of a product with any other block, if roundings are independent.
  float random_error = 0;
  // A bound on what this block adds to that if its own roundings are not independent, or else 0.
  float systematic_error = 0;
  int32_t correction = 0;  // See paired_int16.h.
};

// Finds what does not depend on the roundings. `values` is padded with zeros to 2·kLanes.
HWY_INLINE BlockStatistics measure_block(const float* values, int64_t count) {
  Vector magnitudes = zeros();
  Vector squares = zeros();
  Vector peak = zeros();
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const Vector a = hn::Abs(load(values + i));
    const Vector b = hn::Abs(load(values + i + kLanes));
    magnitudes = magnitudes + (a + b);
    squares = squares + hn::MulAdd(a, a, b * b);
    peak = hn::Max(peak, hn::Max(a, b));
  }
  const float l1 = sum_of_lanes(magnitudes);
  if (l1 == 0.0F) return {};
  const float l2_squared = sum_of_lanes(squares);
  if (!has_usable_norm(l2_squared)) {
    return {.scale = std::numeric_limits<float>::quiet_NaN(), .systematic_error = kInfinity};
  }
  const float scale = std::max(std::sqrt(l2_squared) * (1.0F / kInt16Norm),
                               max_of_lanes(peak) * (1.0F / kLargestInt16));
  const auto size = static_cast<float>(count);
  const float mean = l1 / size;
  const float factor = 1.0F / scale;
  return {.scale = scale,
          .mean = mean * factor,
          .deviation = std::sqrt(std::max(l2_squared / size - mean * mean, 0.0F)) * factor,
          .random_error =
              std::sqrt((l2_squared * factor * factor + kInt16Norm * kInt16Norm) * (1.0F / 12))};
}

// The L2 norm of the rounding errors of the small elements. From 1,024 up, an integer has as many
// bits as TF32.
inline float norm_of_coarse_roundings(const float* values, int64_t count, float factor) {
  Vector squares = zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector scaled = hn::Abs(load(values + i)) * splat(factor);
    const Vector rounded = (scaled + splat(kRoundingBias)) - splat(kRoundingBias);
    const Vector error = hn::IfThenElseZero(rounded < splat(1024.0F), scaled - rounded);
    squares = hn::MulAdd(error, error, squares);
  }
  return std::sqrt(sum_of_lanes(squares));
}

// Packs a measured block as a left operand, and completes its statistics.
HWY_INLINE void quantize(const float* values, int64_t count, BlockStatistics& block, Word* words) {
  if (!(block.scale > 0.0F)) {
    std::fill_n(words, round_up(count, 2 * kLanes) / 2, 0.0F);
    return;
  }
  const float factor = 1.0F / block.scale;
  const Vector bias = splat(kRoundingBias);
  Vector magnitudes_lost = zeros();
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const Vector a = load(values + i);
    const Vector b = load(values + i + kLanes);
    const Vector rounded_a = hn::MulAdd(a, splat(factor), bias);
    const Vector rounded_b = hn::MulAdd(b, splat(factor), bias);
    store_left<Int16>(rounded_a, rounded_b, words, i);
    const auto lost = [&](Vector value, Vector rounded) SOLKERN_INLINE_LAMBDA {
      return hn::Xor(hn::MulAdd(value, splat(factor), bias - rounded),
                     hn::And(value, hn::SignBit(kFloat)));
    };
    magnitudes_lost = magnitudes_lost + (lost(a, rounded_a) + lost(b, rounded_b));
  }
  block.correction = winograd_correction(words, words_for<Int16>(count));
  // Independent roundings sum to a variance of count / 12. Alike elements all round one way, and
  // pass 4.5 standard deviations. Cauchy–Schwarz then bounds the error.
  const float drift = sum_of_lanes(magnitudes_lost);
  if (HWY_UNLIKELY(drift * drift > 4.5F * 4.5F / 12 * static_cast<float>(count))) {
    block.systematic_error = kInt16Norm * norm_of_coarse_roundings(values, count, factor);
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
