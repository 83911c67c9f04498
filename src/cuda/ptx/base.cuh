// What every header of this folder needs. Each of the others wraps one family of PTX instructions.
#pragma once

#include <cstdint>

#include "solkern/tensor.h"

#define SOLKERN_DEVICE __device__ __forceinline__
#define SOLKERN_UNROLL _Pragma("unroll")

namespace solkern::cuda {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool kIsHopperOrLater = true;
#else
inline constexpr bool kIsHopperOrLater = false;
#endif

// Keeps the compiler from carrying what is computed from this around a loop, in registers.
SOLKERN_DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

SOLKERN_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

}  // namespace solkern::cuda
