#include "cuda/ptx/convert.cuh"
#include "cuda/runtime/api.h"
#include "cuda/tile/register_tiles.cuh"
#include "timing/cuda/probes.h"

namespace solkern::eval {
namespace {

using namespace cuda;

constexpr int kThreads = 256;
constexpr int kRows = 32;
constexpr int kColumns = 64;
constexpr int kLoadsInFlight = 8;

// The stores never happen. They keep the compiler from dropping the work.
__global__ void __launch_bounds__(kThreads) products(int rounds, float* sink) {
  const uint32_t bits = pack<DType::float16>(lane_index(), rounds % 2);
  const Fragment operand = {{{bits, bits}, {bits, bits}}};
  Accumulator<kRows, kColumns> sums;
  sums.for_each([](float& sum, Place at) { sum = at.row * at.column; });
  for (int round = 0; round < rounds; ++round) {
    add_product<DType::float16, kFragment>(
        sums, Operand<kRows, kFragment>{{{operand}, {operand}}},
        Operand<kColumns, kFragment>{{{operand}, {operand}, {operand}, {operand}}});
  }
  sums.for_each([&](float sum, Place) {
    if (sum < 0) *sink = sum;
  });
}

__global__ void __launch_bounds__(kThreads) reads(uint4* memory) {
  uint4* own = memory + int64_t{blockIdx.x} * kThreads * kLoadsInFlight + thread_index();
  uint32_t seen = 0;
  SOLKERN_UNROLL
  for (int i = 0; i < kLoadsInFlight; ++i) {
    const uint4 words = own[i * kThreads];
    seen ^= words.x ^ words.y ^ words.z ^ words.w;
  }
  if (seen != 0) own->x = seen;
}

__device__ Elapsed since_reset() {
  Elapsed now;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(now.clocks));
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now.nanoseconds));
  return now;
}

// Spins on the GPU's timer, since __nanosleep may return early.
__global__ void hold(int microseconds, Elapsed* elapsed) {
  const Elapsed start = since_reset();
  Elapsed now = start;
  while (now.nanoseconds - start.nanoseconds < uint64_t{1000} * microseconds) now = since_reset();
  *elapsed = {now.clocks - start.clocks, now.nanoseconds - start.nanoseconds};
}

}  // namespace

double queue_products(const Gpu& gpu, int rounds, void* sink) {
  if (const double operations = queue_native_products(gpu, rounds, sink); operations > 0)
    return operations;
  const auto blocks = static_cast<int>(2 * gpu.device.multiprocessors);
  products<<<blocks, kThreads, 0, stream_of(gpu)>>>(rounds, static_cast<float*>(sink));
  check(cudaGetLastError(), "measure the peak rate");
  return 2.0 * kRows * kColumns * kFragment * rounds * blocks * (kThreads / kWarpSize);
}

double queue_reads(const Gpu& gpu, std::byte* memory, int64_t bytes) {
  constexpr int64_t kBytesInBlock = kThreads * kLoadsInFlight * sizeof(uint4);
  const auto blocks = static_cast<int>(bytes / kBytesInBlock);
  reads<<<blocks, kThreads, 0, stream_of(gpu)>>>(reinterpret_cast<uint4*>(memory));
  check(cudaGetLastError(), "measure the bandwidth");
  return static_cast<double>(blocks * kBytesInBlock);
}

void queue_hold(const Gpu& gpu, int microseconds, Elapsed* elapsed) {
  hold<<<1, 1, 0, stream_of(gpu)>>>(microseconds, elapsed);
  check(cudaGetLastError(), "hold the stream");
}

}  // namespace solkern::eval
