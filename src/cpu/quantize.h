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

// Sums of squares between these are safe to take a scale from.
inline constexpr float kLeastSquares = 1e-28F;
inline constexpr float kMostSquares = 1e36F;
constexpr bool has_usable_norm(float squares) {
  return squares > kLeastSquares && squares < kMostSquares;
}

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

// Sums over a block's magnitudes, in each lane.
struct MagnitudeSums {
  HWY_INLINE void add(Vector a, Vector b) {
    total = total + (a + b);
    squares = squares + hn::MulAdd(a, a, b * b);
    peak = hn::Max(peak, hn::Max(a, b));
  }

  Vector total;
  Vector squares;
  Vector peak;
};

// The BlockStatistics that do not depend on the roundings, for a block in each lane.
struct LaneStatistics {
  HWY_INLINE LaneStatistics(const MagnitudeSums& sums, int64_t count) {
    const auto is_usable =
        hn::And(sums.squares > splat(kLeastSquares), sums.squares < splat(kMostSquares));
    const auto if_usable = [&](Vector value) SOLKERN_INLINE_LAMBDA {
      return hn::IfThenElseZero(is_usable, value);
    };
    const auto otherwise = [&](float value) SOLKERN_INLINE_LAMBDA {
      return hn::IfThenZeroElse(hn::Or(is_usable, sums.total == zeros()), splat(value));
    };
    const Vector usable_scale = hn::Max(hn::Sqrt(sums.squares) * splat(1.0F / kInt16Norm),
                                        sums.peak * splat(1.0F / kLargestInt16));
    const Vector size = splat(static_cast<float>(count));
    const Vector raw_mean = sums.total / size;
    scale =
        hn::IfThenElse(is_usable, usable_scale, otherwise(std::numeric_limits<float>::quiet_NaN()));
    factor = if_usable(splat(1.0F) / usable_scale);
    mean = if_usable(raw_mean * factor);
    deviation =
        if_usable(hn::Sqrt(hn::Max(sums.squares / size - raw_mean * raw_mean, zeros())) * factor);
    systematic_error = otherwise(kInfinity);
  }

  Vector scale;
  Vector factor;  // Its inverse, or 0.
  Vector mean;
  Vector deviation;
  Vector systematic_error;
};

// `values` is padded with zeros to 2·kLanes.
HWY_INLINE BlockStatistics measure_block(const float* values, int64_t count) {
  MagnitudeSums sums{zeros(), zeros(), zeros()};
  for (int64_t i = 0; i < count; i += 2 * kLanes)
    sums.add(hn::Abs(load(values + i)), hn::Abs(load(values + i + kLanes)));
  sums = {hn::SumOfLanes(kFloat, sums.total), hn::SumOfLanes(kFloat, sums.squares),
          hn::MaxOfLanes(kFloat, sums.peak)};
  const LaneStatistics lanes(sums, count);
  const float factor = hn::GetLane(lanes.factor);
  const float squares = hn::GetLane(sums.squares) * factor * factor;
  return {
      .scale = hn::GetLane(lanes.scale),
      .mean = hn::GetLane(lanes.mean),
      .deviation = hn::GetLane(lanes.deviation),
      .random_error = factor > 0 ? std::sqrt((squares + kInt16Norm * kInt16Norm) * (1.0F / 12)) : 0,
      .systematic_error = hn::GetLane(lanes.systematic_error)};
}

// Independent roundings sum to a variance of count / 12. Alike elements all round one way, and
// pass 4.5 standard deviations. Cauchy–Schwarz then bounds the error.
constexpr float most_squared_drift(int64_t count) {
  return 4.5F * 4.5F / 12 * static_cast<float>(count);
}

// The rounding error of a scaled magnitude, or 0 from 1,024 up, where it has TF32's bits.
HWY_INLINE Vector coarse_rounding(Vector scaled) {
  const Vector rounded = (scaled + splat(kRoundingBias)) - splat(kRoundingBias);
  return hn::IfThenElseZero(rounded < splat(1024.0F), scaled - rounded);
}

inline float norm_of_coarse_roundings(const float* values, int64_t count, float factor) {
  Vector squares = zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector error = coarse_rounding(hn::Abs(load(values + i)) * splat(factor));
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
  const float drift = sum_of_lanes(magnitudes_lost);
  if (HWY_UNLIKELY(drift * drift > most_squared_drift(count))) {
    block.systematic_error = kInt16Norm * norm_of_coarse_roundings(values, count, factor);
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
