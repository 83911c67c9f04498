// Stores to global memory under a predicate. The compiler would branch around each one, and compute
// each address anew.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE void store_global_if(bool writes, float* to, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(writes ? 1 : 0),
      "l"(to), "f"(value)
      : "memory");
}

}  // namespace solkern::cuda
