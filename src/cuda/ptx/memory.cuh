// Vector loads and stores, and prefetching.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// The compiler would sometimes split these into words.
SOLKERN_DEVICE uint4 load_shared(const uint4& from) {
  uint4 r;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(shared_address(&from))
               : "memory");
  return r;
}

SOLKERN_DEVICE void store_global(void* to, uint4 words) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words.x), "r"(words.y),
               "r"(words.z), "r"(words.w)
               : "memory");
}

SOLKERN_DEVICE void store_global(void* to, uint2 words) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(words.x), "r"(words.y) : "memory");
}

SOLKERN_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace solkern::cuda
