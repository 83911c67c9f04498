// What the small kernels for Hopper and Blackwell share.
#pragma once

#include <cstdint>

namespace ptxsim::test {

__device__ inline uint32_t shared(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// For one arrival. All threads call it.
__device__ inline void initialise(uint64_t& barrier) {
  if (threadIdx.x == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared(&barrier)) : "memory");
  __syncthreads();
}

__device__ inline void wait(uint64_t& barrier) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra "
      "again; }" ::"r"(shared(&barrier))
      : "memory");
}

// Fills a matrix of 128 × 16 with ones, and returns its descriptor.
__device__ inline uint64_t fill_operand(uint32_t (&words)[1024], bool fences) {
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) words[i] = 0x3C003C00;
  if (fences) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  return (shared(words) & 0x3FFFF) >> 4 | uint64_t{128 >> 4} << 16 | uint64_t{256 >> 4} << 32;
}

}  // namespace ptxsim::test
