// Scaled int16: when it is accurate enough, and how to make it.
//
// A block of a row is scaled so that its L2 norm is at most 46,000. By Cauchy–Schwarz, the product
// of two blocks then fits in int32. Rounding adds an error of about 1e-5·‖a‖·‖b‖ to that product,
// which matches float16's only if the large elements of a meet large elements of b. Two tests see
// to that, and a block that fails one is multiplied in float32:
//
//   - no block has its energy in a few elements (here);
//   - the weights use nearly every input channel (weight_panels.cc).
#pragma once

#include <cmath>

#include "cpu/paired_int16.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// In place of a scale: the block's words are zero, and it must be multiplied in float32.
inline constexpr float kNeedsFloat32 = -1.0F;

// Whether a sum of squares is safe to take a scale from. NaN is not.
HWY_INLINE auto has_usable_norm(Vector squares) {
  return hn::And(squares > splat(1e-28F), squares < splat(1e36F));
}
HWY_INLINE bool has_usable_norm(float squares) {
  return hn::AllTrue(kFloat, has_usable_norm(splat(squares)));
}

// What to multiply a block by, 0 if it is all zeros, or kNeedsFloat32. `values` is padded with
// zeros to 2·kLanes.
HWY_INLINE float int16_factor(const float* values, int64_t count) {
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
  if (l1 == 0.0F) return 0.0F;
  // l1² / l2² is how many elements share the energy: 64% of them if they are normally distributed.
  constexpr float kLeastShare = 1.0F / 16;
  const float l2_squared = sum_of_lanes(squares);
  const bool is_spread = l1 * l1 >= kLeastShare * static_cast<float>(count) * l2_squared;
  if (!has_usable_norm(l2_squared) || !is_spread) return kNeedsFloat32;
  return 1.0F /
         std::max(std::sqrt(l2_squared) * (1.0F / 46000), max_of_lanes(peak) / kLargestInt16);
}

// Packs a block as a left operand. Returns the scale that restores it, or kNeedsFloat32.
HWY_INLINE float quantize(const float* values, int64_t count, float factor, Word* words) {
  if (factor <= 0.0F) {
    std::fill_n(words, round_up(count, 2 * kLanes) / 2, 0.0F);
    return factor;
  }
  const auto rounded = [&](int64_t i) SOLKERN_INLINE_LAMBDA {
    return hn::MulAdd(load(values + i), splat(factor), splat(kRoundingBias));
  };
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    store_along<Int16>(rounded(i), rounded(i + kLanes), words, i);
  }
  return 1.0F / factor;
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
