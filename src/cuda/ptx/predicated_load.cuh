// Loads from global memory under a predicate. A branch would keep the compiler from issuing them
// together with the loads around them.
#pragma once

#include <type_traits>

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Without `reads` it touches no memory and gives zeros. T is uint16_t, uint32_t, uint2 or uint4.
template <class T>
SOLKERN_DEVICE auto load_global_if(bool reads, const void* from) {
#define SOLKERN_LOAD_IF(predicate, load, ...)                                             \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " predicate ", 0; @p ld.global" load "; }" \
               : __VA_ARGS__                                                              \
               : "r"(reads ? 1 : 0), "l"(from)                                            \
               : "memory")
  // An element of 16 bits fills a whole register, so that nothing has to merge it into one.
  std::conditional_t<sizeof(T) == 2, uint32_t, T> r{};
  if constexpr (sizeof(T) == 2) {
    SOLKERN_LOAD_IF("%1", ".u16 %0, [%2]", "+r"(r));
  } else if constexpr (sizeof(T) == 4) {
    SOLKERN_LOAD_IF("%1", ".b32 %0, [%2]", "+r"(r));
  } else if constexpr (sizeof(T) == 8) {
    SOLKERN_LOAD_IF("%2", ".v2.b32 {%0, %1}, [%3]", "+r"(r.x), "+r"(r.y));
  } else {
    SOLKERN_LOAD_IF("%4", ".v4.b32 {%0, %1, %2, %3}, [%5]", "+r"(r.x), "+r"(r.y), "+r"(r.z),
                    "+r"(r.w));
  }
#undef SOLKERN_LOAD_IF
  return r;
}

}  // namespace solkern::cuda
