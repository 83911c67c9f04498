// Kernels that measure a GPU's peak rates, and one that only keeps the stream busy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/runtime/gpu.h"

namespace solkern::eval {

// Each queues one kernel on the stream, and returns the operations or the bytes that it will do.
double queue_products(const cuda::Gpu& gpu, int rounds, void* sink);
double queue_reads(const cuda::Gpu& gpu, std::byte* memory, int64_t bytes);

// With wgmma or tcgen05, for queue_products. It queues nothing, and returns 0, where neither runs.
double queue_native_products(const cuda::Gpu& gpu, int rounds, void* sink);

struct Elapsed {
  uint64_t clocks;
  uint64_t nanoseconds;
};

// Keeps the stream busy for about this long, so that what follows is all queued before it starts.
// It stores what its multiprocessor's clock and the GPU's timer counted meanwhile.
void queue_hold(const cuda::Gpu& gpu, int microseconds, Elapsed* elapsed);

}  // namespace solkern::eval
