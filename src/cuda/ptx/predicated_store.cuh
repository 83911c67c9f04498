// Stores to global memory under a predicate. The compiler would branch around each one, and compute
// each address anew.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

#define SOLKERN_STORE_IF(store, ...)                                      \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" store \
               "; }" ::"r"(writes ? 1 : 0),                               \
               "l"(to), __VA_ARGS__                                       \
               : "memory")

SOLKERN_DEVICE void store_global_if(bool writes, void* to, uint16_t value) {
  SOLKERN_STORE_IF(".b16 [%1], %2", "h"(value));
}

SOLKERN_DEVICE void store_global_if(bool writes, void* to, float value) {
  SOLKERN_STORE_IF(".f32 [%1], %2", "f"(value));
}

SOLKERN_DEVICE void store_global_if(bool writes, void* to, float2 pair) {
  SOLKERN_STORE_IF(".v2.f32 [%1], {%2, %3}", "f"(pair.x), "f"(pair.y));
}

#undef SOLKERN_STORE_IF

}  // namespace solkern::cuda
