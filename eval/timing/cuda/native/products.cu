// The peak rate of wgmma and of tcgen05: the same product of two tiles in shared memory, many
// times. This file is compiled for sm_90a and sm_100a.
#include <cute/arch/mma_sm90.hpp>

#include "cuda/ptx/bulk_copy.cuh"
#include "cuda/ptx/convert.cuh"
#include "cuda/runtime/api.h"
#include "cuda/tile/warp.cuh"
#include "timing/cuda/probes.h"

namespace solkern::eval {
namespace {

using namespace cuda;

constexpr int kThreads = 256;
constexpr int kRows = 128;
constexpr int kColumns = 256;
constexpr int kDepth = 16;
constexpr int kProductsInRound = 4;

struct Shared {
  uint32_t operand[kColumns * 32];  // Rows of 128 bytes, used as both A and B.
  uint64_t barrier;
  uint32_t tensor_memory;
};

// Groups of eight rows are 1,024 bytes apart. `format` holds each generation's code for the
// swizzle.
[[maybe_unused]] SOLKERN_DEVICE uint64_t describe(const Shared& shared, uint64_t format) {
  return shared_address(shared.operand) / 16 % 0x4000 | 1 << 16 | uint64_t{1024 / 16} << 32 |
         format;
}

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
SOLKERN_DEVICE void multiply(Shared& shared, int rounds, float* sink) {
  using Product = cute::SM90::GMMA::MMA_64x256x16_F32F16F16_SS<cute::SM90::GMMA::Major::K,
                                                               cute::SM90::GMMA::Major::K>;
  const uint64_t operand = describe(shared, uint64_t{1} << 62);
  float sums[kColumns / 2] = {};
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    for (int round = 0; round < rounds; ++round) {
      cute::warpgroup_arrive();
      SOLKERN_UNROLL
      for (int i = 0; i < kProductsInRound; ++i) Product::fma(operand, operand, sums[kIndex]...);
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<0>();  // The other warpgroup keeps the tensor cores busy.
    }
  }
  (std::make_index_sequence<kColumns / 2>());
  cute::warpgroup_fence_operand(sums[0]);
  if (sums[0] < 0) *sink = sums[0];
}
#else
SOLKERN_DEVICE void multiply(Shared& shared, int rounds, float* /*sink*/) {
  if (warp_index() != 0) return;
  constexpr uint32_t kShape = 1 << 4 | kColumns / 8 << 17 | kRows / 16 << 24;  // To float32.
  const uint64_t operand = describe(shared, uint64_t{1} << 46 | uint64_t{2} << 61);
  const uint32_t barrier = shared_address(&shared.barrier);
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(
                   shared_address(&shared.tensor_memory)),
               "r"(kColumns)
               : "memory");
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
  __syncwarp();
  const uint32_t sums = shared.tensor_memory;
  if (lane_index() == 0) {
    set_up_barrier(barrier);
    for (int i = 0; i < rounds * kProductsInRound; ++i) {
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %3, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, "
          "%2, p; }" ::"r"(sums),
          "l"(operand), "r"(kShape), "r"(i)
          : "memory");
    }
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier)
        : "memory");
    wait_for_barrier(barrier, 0);
  }
  __syncwarp();
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(sums), "r"(kColumns));
}
#endif

// The operands vary, since zeros would draw less power and let the clock rise.
__global__ void __launch_bounds__(kThreads, 1) native_products(int rounds, float* sink) {
  auto& shared = shared_memory<Shared>();
  for (int i = thread_index(); i < kColumns * 32; i += kThreads)
    shared.operand[i] = pack<DType::float16>(i % 61 * 0.01F, i % 59 * -0.01F);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  multiply(shared, rounds, sink);
}

}  // namespace

double queue_native_products(const Gpu& gpu, int rounds, void* sink) {
  const int capability = gpu.device.code_capability;
  if ((capability != 90 && capability != 100) ||
      gpu.device.architecture != "sm_" + std::to_string(capability))
    return 0;
  const auto blocks = static_cast<int>(gpu.device.multiprocessors);
  native_products<<<blocks, kThreads, sizeof(Shared), stream_of(gpu)>>>(rounds,
                                                                        static_cast<float*>(sink));
  check(cudaGetLastError(), "measure the peak rate");
  return 2.0 * kRows * kColumns * kDepth * kProductsInRound * rounds * blocks;
}

}  // namespace solkern::eval
