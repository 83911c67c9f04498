// Addresses in tensor memory, and the fences that order its uses across a barrier between threads.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE void order_tensor_memory_before_signalling() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

SOLKERN_DEVICE void order_tensor_memory_after_waiting() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

// An address in tensor memory has its lane above its column.
constexpr uint32_t tensor_memory_offset(int lane, int column) { return lane << 16 | column; }

}  // namespace solkern::cuda
