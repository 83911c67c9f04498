// Copies one object at a time from global to shared memory, with the block's other copies.
//
// From sm_90 on that is one bulk copy, which one thread starts and an mbarrier counts. Before,
// every thread copies its share with cp.async.
#pragma once

#include "cuda/ptx/bulk_copy.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/tile/warp.cuh"

namespace solkern::cuda {

template <int kThreads>
class ObjectCopy {
 public:
  // In shared memory. All threads call set_up and wait, and the first kThreads call start.
  SOLKERN_DEVICE void set_up() {
    if constexpr (kIsHopperOrLater) {
      if (thread_index() == 0) set_up_barrier(shared_address(&barrier_));
      __syncthreads();
    }
  }

  // The block must have synchronised since the last wait, and since it last read `to`.
  template <class T>
  SOLKERN_DEVICE void start(T& to, const T& source) {
    static_assert(sizeof(T) % 16 == 0);
    if constexpr (kIsHopperOrLater) {
      if (thread_index() == 0)
        copy_bulk(shared_address(&to), &source, sizeof(T), shared_address(&barrier_));
    } else {
      SOLKERN_UNROLL
      for (unsigned first = 0; first < sizeof(T); first += 16 * kThreads) {
        const unsigned byte = first + 16 * threadIdx.x;
        if (first + 16 * kThreads > sizeof(T) && byte >= sizeof(T)) break;
        copy_async(shared_address(&to) + byte, reinterpret_cast<const char*>(&source) + byte);
      }
    }
  }

  // Waits for the n-th object. The block must also wait for its committed copies, and synchronise.
  SOLKERN_DEVICE void wait(unsigned n) {
    if constexpr (kIsHopperOrLater) wait_for_barrier(shared_address(&barrier_), n % 2);
  }

 private:
  uint64_t barrier_;
};

}  // namespace solkern::cuda
