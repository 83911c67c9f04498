// Asynchronous copies of 16 bytes from global to shared memory.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Copies 16 bytes, or without reading anything writes 16 zeros.
SOLKERN_DEVICE void copy_async(uint32_t to, const void* from, bool reads = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(reads ? 16 : 0)
               : "memory");
}

SOLKERN_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's groups of copies, but for the newest kPending.
template <int kPending>
SOLKERN_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace solkern::cuda
