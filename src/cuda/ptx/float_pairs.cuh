// Float32 arithmetic that C++ has no operator for. An operation on pairs is one instruction from
// sm_100 on, and two before.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Unlike fminf and fmaxf, it passes NaN on.
SOLKERN_DEVICE float clamp_keeping_nan(float x, float least, float most) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(least));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(most));
  return x;
}

SOLKERN_DEVICE float2 both(float value) { return {value, value}; }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000

SOLKERN_DEVICE float2 add_pairs(float2 a, float2 b) { return __fadd2_rn(a, b); }
SOLKERN_DEVICE float2 multiply_pairs(float2 a, float2 b) { return __fmul2_rn(a, b); }
SOLKERN_DEVICE float2 fma_pairs(float2 a, float2 b, float2 c) { return __ffma2_rn(a, b, c); }

#else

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
