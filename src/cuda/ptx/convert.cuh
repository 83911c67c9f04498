// Conversions between float32 and pairs of 16-bit numbers.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Rounds two neighbours to 16 bits each.
template <DType kType>
SOLKERN_DEVICE uint32_t pack(float first, float second) {
  uint32_t pair;
  if constexpr (kType == DType::bfloat16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

template <DType kType>
SOLKERN_DEVICE float2 unpack(uint32_t pair) {
  if constexpr (kType == DType::bfloat16) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  } else {
    float2 values;
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.x) : "h"(static_cast<uint16_t>(pair)));
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.y) : "h"(static_cast<uint16_t>(pair >> 16)));
    return values;
  }
}

}  // namespace solkern::cuda
