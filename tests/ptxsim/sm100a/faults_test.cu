// The kernel is right with no mistake, and is then made to make one.
#include "../barriers.cuh"
#include "../simulator_test.h"

namespace ptxsim::test {
namespace {

enum class Mistake { none, no_wait, no_proxy_fence, others_lanes, frees_early, never_frees };

__global__ void multiply_into_tensor_memory(float* result, Mistake mistake) {
  __shared__ __align__(128) uint32_t operand[1024];
  __shared__ uint64_t barrier;
  __shared__ uint32_t columns;
  const uint32_t warp = threadIdx.x / 32;
  if (warp == 0) {
    asm volatile(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(shared(&columns))
        : "memory");
  }
  initialise(barrier);
  const uint64_t descriptor =
      fill_operand(operand, mistake != Mistake::no_proxy_fence) | uint64_t{1} << 46;
  if (threadIdx.x == 0) {
    constexpr uint32_t kShape =
        1 << 4 | 16 / 8 << 17 | 128 / 16 << 24;  // 128 × 16, with float32 sums.
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, 0;" ::"r"(columns),
                 "l"(descriptor), "r"(kShape)
                 : "memory");
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
            shared(&barrier))
        : "memory");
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
  if (warp == 0 && mistake != Mistake::never_frees) {
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(columns) : "memory");
  }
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

}  // namespace
}  // namespace ptxsim::test
