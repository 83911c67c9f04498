// Each kernel is right with no mistake, and is then made to make one.
#include "../barriers.cuh"
#include "../simulator_test.h"

namespace ptxsim::test {
namespace {

enum class Mistake {
  none,
  no_wait,
  no_proxy_fence,
  others_lanes,
  frees_early,
  never_frees,
  no_store_wait,
  no_barrier,
  overwrites_operand
};

__device__ void allocate_columns(uint32_t& columns) {
  asm volatile(
      "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(shared(&columns))
      : "memory");
}

__device__ void free_columns(uint32_t columns) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(columns) : "memory");
}

__device__ void commit(uint64_t& barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
                   shared(&barrier))
               : "memory");
}

__global__ void multiply_into_tensor_memory(float* result, Mistake mistake) {
  __shared__ __align__(128) uint32_t operand[1024];
  __shared__ uint64_t barrier;
  __shared__ uint32_t columns;
  const uint32_t warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(columns);
  initialise(barrier);
  const uint64_t descriptor =
      fill_operand(operand, mistake != Mistake::no_proxy_fence) | uint64_t{1} << 46;
  if (threadIdx.x == 0) {
    constexpr uint32_t kShape =
        1 << 4 | 16 / 8 << 17 | 128 / 16 << 24;  // 128 × 16, with float32 sums.
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, 0;" ::"r"(columns),
                 "l"(descriptor), "r"(kShape)
                 : "memory");
    commit(barrier);
  }
  if (mistake != Mistake::no_wait) wait(barrier);
  asm volatile("tcgen05.fence::after_thread_sync;");
  const uint32_t first_lane = mistake == Mistake::others_lanes ? 0 : 32 * warp;
  float sum;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
               : "=f"(sum)
               : "r"(columns + (first_lane << 16))
               : "memory");
  result[threadIdx.x] = sum;
  if (mistake != Mistake::frees_early) __syncthreads();
  if (warp == 0 && mistake != Mistake::never_frees) free_columns(columns);
}

// 64 rows in the upper lanes, whose left operand the warps store to tensor memory.
__global__ void multiply_from_tensor_memory(float* result, Mistake mistake) {
  __shared__ __align__(128) uint32_t operand[1024];
  __shared__ uint64_t barrier;
  __shared__ uint32_t columns;
  const uint32_t warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(columns);
  initialise(barrier);
  const uint64_t descriptor = fill_operand(operand, true) | uint64_t{1} << 46;
  const uint32_t sums = columns + (16 << 16);
  const uint32_t left = sums + 16;
  const uint32_t own_lanes = 32 * warp << 16;
  const auto store_twos = [&] {
    asm volatile(
        "tcgen05.st.sync.aligned.16x128b.x2.b32 [%0], {%1, %1, %1, %1};" ::"r"(left + own_lanes),
        "r"(0x40004000)
        : "memory");
  };
  store_twos();
  if (mistake != Mistake::no_store_wait)
    asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
  if (mistake != Mistake::no_barrier) __syncthreads();
  if (threadIdx.x == 0) {
    constexpr uint32_t kShape = 1 << 4 | 8 / 8 << 17 | 64 / 16 << 24;
    const uint32_t lanes = mistake == Mistake::others_lanes ? 16 << 16 : 0;
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], [%1], %2, %3, 0;" ::"r"(sums - lanes),
                 "r"(left), "l"(descriptor), "r"(kShape)
                 : "memory");
    commit(barrier);
  }
  __syncthreads();  // It says that the product has started, and not that it has ended.
  if (mistake == Mistake::overwrites_operand) store_twos();
  if (mistake != Mistake::no_wait) wait(barrier);
  float sum[4];
  asm volatile(
      "tcgen05.ld.sync.aligned.16x256b.x1.b32 {%0, %1, %2, %3}, [%4]; "
      "tcgen05.wait::ld.sync.aligned;"
      : "=f"(sum[0]), "=f"(sum[1]), "=f"(sum[2]), "=f"(sum[3])
      : "r"(sums + own_lanes)
      : "memory");
  result[threadIdx.x] = sum[3];
  __syncthreads();
  if (warp == 0) free_columns(columns);
}

class BlackwellFaults : public SimulatorTest {};

TEST_F(BlackwellFaults, TensorMemoryNeedsItsWaitsFenceAndFreeing) {
  const auto run = [](Mistake mistake) {
    use_device("sm_100a");
    float* result = allocate<float>(128);
    multiply_into_tensor_memory<<<1, 128>>>(result, mistake);
    return result;
  };
  EXPECT_EQ(download(run(Mistake::none), 128), std::vector<float>(128, 16));
  run(Mistake::no_wait);
  expect_report(Fault::race, {"asynchronous product", "of tensor memory"});
  run(Mistake::no_proxy_fence);
  expect_report(Fault::race, {"no proxy fence"});
  run(Mistake::others_lanes);
  expect_report(Fault::out_of_bounds, {"cannot read from lane 0"});
  run(Mistake::never_frees);
  expect_report(Fault::undefined_behaviour, {"exits with tensor memory allocated"});
  run(Mistake::frees_early);  // Which report it gets depends on the order of the warps.
  const std::vector<Report> reports = take_reports();
  ASSERT_EQ(reports.size(), 1U);
  EXPECT_NE(reports[0].detail.find("tensor memory"), std::string::npos);
}

TEST_F(BlackwellFaults, AnOperandInTensorMemoryNeedsItsWaitsAndItsSumsLanes) {
  const auto run = [](Mistake mistake) {
    use_device("sm_100a");
    float* result = allocate<float>(128);
    multiply_from_tensor_memory<<<1, 128>>>(result, mistake);
    return result;
  };
  EXPECT_EQ(download(run(Mistake::none), 128), std::vector<float>(128, 32));
  run(Mistake::no_store_wait);
  expect_report(Fault::race, {"asynchronous read of column", "after the asynchronous copy"});
  run(Mistake::no_barrier);
  expect_report(Fault::race, {"asynchronous read", "of tensor memory"});
  run(Mistake::overwrites_operand);
  expect_report(Fault::race, {"no wait orders", "after the asynchronous read"});
  run(Mistake::no_wait);
  expect_report(Fault::race, {"after the asynchronous product"});
  run(Mistake::others_lanes);
  expect_report(Fault::undefined_behaviour, {"must lie as its sums do"});
}

}  // namespace
}  // namespace ptxsim::test
