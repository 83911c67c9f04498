// Exponentials and activations. The polynomials are minimax fits of the relative error.
#pragma once

#include <numbers>

#include "cpu/simd.h"
#include "solkern/linear.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// Adding this to a float below 2^22 leaves the nearest integer in the low bits of the sum.
inline constexpr float kRoundingBias = 12582912.0F;

// c0 + c1·x + c2·x² + …
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

// 2^n · p(x − n), where n is the integer nearest x. Gives 0 for −inf and keeps NaN.
template <class... Coefficients>
HWY_INLINE Vector exp2_by_polynomial(Vector x, Coefficients... p) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Vector fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return Vector{_mm512_scalef_ps(polynomial(fraction, p...).raw, (x - fraction).raw)};
#else
  const Vector low = splat(-127.0F);
  const Vector high = splat(128.0F);
#if HWY_ARCH_X86
  x = hn::Min(high, hn::Max(low, x));  // With NaN, x86 returns the second operand.
#else
  x = hn::IfThenElse(x < low, low, hn::IfThenElse(x > high, high, x));
#endif
  const Vector bias = splat(kRoundingBias + 127.0F);
  const Vector biased_exponent = x + bias;
  const auto power = hn::ShiftLeft<23>(hn::BitCast(kInt32, biased_exponent));
  return polynomial(x - (biased_exponent - bias), p...) * hn::BitCast(kFloat, power);
#endif
}

// Within 2e-7, and exactly 1 at 0.
HWY_INLINE Vector exp2(Vector x) {
  return exp2_by_polynomial(x, 1.0F, 0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151657F,
                            0.00132647369F);
}

// factor · 2^x within 8e-5: enough where operands have TF32's accuracy.
HWY_INLINE Vector coarse_exp2(Vector x, float factor = 1.0F) {
  return exp2_by_polynomial(x, factor * 0.999928058F, factor * 0.693261009F, factor * 0.242611383F,
                            factor * 0.0551716452F);
}

HWY_INLINE Vector exp(Vector x) { return exp2(x * splat(kLog2E)); }

// For x that is zero, NaN or positive and finite.
HWY_INLINE Vector log2(Vector x) {
  // x = m·2^e with m near 1, and ln m = 2·atanh((m − 1) / (m + 1)).
  const auto bits = hn::BitCast(kInt32, x);
  const auto e = hn::ShiftRight<23>(bits - hn::BitCast(kInt32, splat(0.70710678F)));
  const Vector m = hn::BitCast(kFloat, bits - hn::ShiftLeft<23>(e));
  const Vector t = (m - splat(1.0F)) / (m + splat(1.0F));
  const Vector atanh = t * polynomial(t * t, 1.0F, 1.0F / 3, 1.0F / 5, 1.0F / 7, 1.0F / 9);
  const Vector result = hn::MulAdd(atanh, splat(2 * kLog2E), hn::ConvertTo(kFloat, e));
  return hn::IfThenElse(x > zeros(), result, x - splat(kInfinity));
}

// log(1 + e^x) = max(x, 0) + 2·atanh(y / (2 + y)) with y = e^−|x|, which is accurate where it is
// tiny.
HWY_INLINE Vector softplus(Vector x) {
  const Vector y = exp(hn::Neg(hn::Abs(x)));
  const Vector t = y / (splat(2.0F) + y);
  const Vector series =
      polynomial(t * t, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return hn::MulAdd(t, series, hn::ZeroIfNegative(x));
}

template <Activation kActivation>
HWY_INLINE Vector activate(Vector x) {
  const Vector one = splat(1.0F);
  if constexpr (kActivation == Activation::silu) {
    return x / (one + exp2(x * splat(-kLog2E)));
  } else if constexpr (kActivation == Activation::gelu_tanh) {
    // (1 + tanh y) / 2 is the sigmoid of 2y.
    constexpr float kSlope = -2.0F * 0.7978845608F * kLog2E;
    return x / (one + exp2(x * polynomial(x * x, kSlope, kSlope * 0.044715F)));
  } else {
    // Φ(−|x|) = exp(−x²/2) · p(1 / (1 + |x|/4)), within 5e-7.
    const Vector u = one / hn::MulAdd(hn::Abs(x), splat(0.25F), one);
    const Vector tail = exp2(x * x * splat(-0.5F * kLog2E)) * u *
                        polynomial(u, 0.099617842F, 0.101553328F, 0.0821458449F, 0.117432437F,
                                   0.00267700157F, 0.0839332435F, 0.0412574538F, -0.0286173544F);
    return x * hn::IfThenElse(x < zeros(), tail, one - tail);
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
