// Arithmetic on words that hold two 16-bit floats.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// a·b + c, in each half.
template <DType kType>
SOLKERN_DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
  if constexpr (kType == DType::bfloat16) {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  }
  return c;
}

SOLKERN_DEVICE uint32_t multiply_float16_pairs(uint32_t a, uint32_t b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

}  // namespace solkern::cuda
