// The special function unit.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// One instruction each, good to about two last places. Denormals count as zero.
SOLKERN_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float reciprocal_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace solkern::cuda
