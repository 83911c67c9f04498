// Loads and stores at an address in shared memory, as tiles give it.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE uint4 load_shared_vector(uint32_t address) {
  uint4 r;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(address)
               : "memory");
  return r;
}

SOLKERN_DEVICE void store_shared_word(uint32_t address, uint32_t word) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

// The opposite of ldmatrix_x4, from sm_90 on.
template <bool kTransposes = false>
SOLKERN_DEVICE void stmatrix_x4(uint32_t row_address, uint4 squares) {
#define SOLKERN_STMATRIX(modifier)                                            \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier                       \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),      \
               "r"(squares.x), "r"(squares.y), "r"(squares.z), "r"(squares.w) \
               : "memory")
  if constexpr (kTransposes) {
    SOLKERN_STMATRIX(".trans");
  } else {
    SOLKERN_STMATRIX("");
  }
#undef SOLKERN_STMATRIX
}

}  // namespace solkern::cuda
