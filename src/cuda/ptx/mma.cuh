// Warp-level tensor core instructions: ldmatrix, movmatrix and mma.sync.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Loads four squares of 8×8 elements. Lanes 8i to 8i + 7 give the addresses of square i's rows.
template <bool kTransposes>
SOLKERN_DEVICE uint4 ldmatrix_x4(uint32_t row_address) {
  uint4 r;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(row_address)
                 : "memory");
  }
  return r;
}

template <bool kTransposes>
SOLKERN_DEVICE uint2 ldmatrix_x2(uint32_t row_address) {
  uint2 r;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r.x), "=r"(r.y)
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r.x), "=r"(r.y)
                 : "r"(row_address)
                 : "memory");
  }
  return r;
}

SOLKERN_DEVICE uint32_t movmatrix(uint32_t square) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(square));
  return square;
}

// sums[16×8] += a[16×16]·b[8×16]ᵀ. The squares of `a` go down and then across.
template <DType kType>
SOLKERN_DEVICE void mma(float (&sums)[4], uint4 a, uint2 b) {
#define SOLKERN_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (kType == DType::bfloat16) {
    SOLKERN_MMA("bf16");
  } else {
    SOLKERN_MMA("f16");
  }
#undef SOLKERN_MMA
}

// sums[16×8] += a[16×8]·b[8×8]ᵀ
template <DType kType>
SOLKERN_DEVICE void mma(float (&sums)[4], uint2 a, uint32_t b) {
#define SOLKERN_MMA(type)                                          \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a.x), "r"(a.y), "r"(b))
  if constexpr (kType == DType::bfloat16) {
    SOLKERN_MMA("bf16");
  } else {
    SOLKERN_MMA("f16");
  }
#undef SOLKERN_MMA
}

}  // namespace solkern::cuda
