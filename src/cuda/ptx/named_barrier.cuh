// Barriers for some of a block's warps. Barrier 0 is that of __syncthreads.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// Arrives, and waits until kThreads threads have.
template <int kThreads>
SOLKERN_DEVICE void sync_at_barrier(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// Arrives and goes on. The threads that wait at the barrier see this thread's earlier writes.
template <int kThreads>
SOLKERN_DEVICE void arrive_at_barrier(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// Gives one barrier a name. kThreads counts both those that wait and those that only arrive.
template <int kId, int kThreads>
struct NamedBarrier {
  static SOLKERN_DEVICE void sync() { sync_at_barrier<kThreads>(kId); }
  static SOLKERN_DEVICE void arrive() { arrive_at_barrier<kThreads>(kId); }
};

}  // namespace solkern::cuda
