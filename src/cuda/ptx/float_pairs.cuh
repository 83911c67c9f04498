// Float32 arithmetic that C++ has no operator for. An operation on pairs is one instruction from
// sm_100 on, and two before.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Unlike fmaxf, it passes NaN on.
SOLKERN_DEVICE float max_keeping_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

SOLKERN_DEVICE float clamp_keeping_nan(float x, float least, float most) {
  x = max_keeping_nan(x, least);
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(most));
  return x;
}

// a·b + c, clamped to [0, 1]. NaN becomes 0.
SOLKERN_DEVICE float fma_saturating(float a, float b, float c) {
  asm("fma.rn.sat.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

SOLKERN_DEVICE float2 both(float value) { return {value, value}; }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000

inline constexpr bool kHasPairedFloats = true;

SOLKERN_DEVICE float2 add_pairs(float2 a, float2 b) { return __fadd2_rn(a, b); }
SOLKERN_DEVICE float2 multiply_pairs(float2 a, float2 b) { return __fmul2_rn(a, b); }
SOLKERN_DEVICE float2 fma_pairs(float2 a, float2 b, float2 c) { return __ffma2_rn(a, b, c); }

#else

inline constexpr bool kHasPairedFloats = false;

SOLKERN_DEVICE float2 add_pairs(float2 a, float2 b) {
  return {__fadd_rn(a.x, b.x), __fadd_rn(a.y, b.y)};
}
SOLKERN_DEVICE float2 multiply_pairs(float2 a, float2 b) {
  return {__fmul_rn(a.x, b.x), __fmul_rn(a.y, b.y)};
}
SOLKERN_DEVICE float2 fma_pairs(float2 a, float2 b, float2 c) {
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y)};
}

#endif

}  // namespace solkern::cuda
