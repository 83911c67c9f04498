// A small faulty kernel for each kind of report. Where it can be, it is also run mended.
#include <cuda_pipeline_primitives.h>

#include "simulator_test.h"

namespace ptxsim::test {
namespace {

class Faults : public SimulatorTest {
 protected:
  // The report also points at the line that is marked as the culprit.
  static void expect_at_culprit(Fault fault, const std::vector<std::string>& parts) {
    const Report report = expect_report(fault, parts);
    EXPECT_NE(source_text(report.source_line).find("// culprit"), std::string::npos)
        << report.text();
    cudaDeviceReset();
  }

  static void expect_clean() {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_TRUE(take_reports().empty());
  }
};

__global__ void write_at(int* values, int offset) {
  (values + offset)[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // culprit
}

TEST_F(Faults, GlobalOutOfBounds) {
  write_at<<<2, 40>>>(allocate<int>(80), 0);
  expect_clean();
  write_at<<<2, 40>>>(allocate<int>(79), 0);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMemset(nullptr, 0, 0), cudaErrorIllegalAddress) << "the error is sticky";
  expect_at_culprit(Fault::out_of_bounds,
                    {"write_at(int*, int)", "thread (39, 0, 0) of block (1, 0, 0)",
                     "byte 316 of an allocation of 316"});
  write_at<<<1, 1>>>(allocate<int>(8), -1);
  expect_at_culprit(Fault::out_of_bounds, {"byte -4 of"});
  int* freed = allocate<int>(8);
  cudaFree(freed);
  write_at<<<1, 1>>>(freed, 0);
  expect_at_culprit(Fault::out_of_bounds, {"freed"});
  int on_host = 0;
  write_at<<<1, 1>>>(&on_host, 0);
  expect_at_culprit(Fault::out_of_bounds, {"not device memory"});
}

__global__ void index_on_chip(int* result, int shared_index, int local_index) {
  extern __shared__ int shared[];
  volatile int local[4] = {1, 2, 3, 4};
  *result = shared[shared_index] + local[local_index];  // culprit
}

TEST_F(Faults, SharedAndLocalOutOfBounds) {
  index_on_chip<<<1, 1, 64>>>(allocate<int>(1), 15, 3);
  expect_clean();
  index_on_chip<<<1, 1, 64>>>(allocate<int>(1), 16, 3);
  expect_at_culprit(Fault::out_of_bounds, {"byte 64 of 64 bytes of shared memory"});
  index_on_chip<<<1, 1, 64>>>(allocate<int>(1), 0, 4);
  expect_at_culprit(Fault::out_of_bounds, {"local memory"});
}

__global__ void read_vector(const float* values, float4* result) {
  *result = *reinterpret_cast<const float4*>(values);  // culprit
}

TEST_F(Faults, Misaligned) {
  read_vector<<<1, 1>>>(allocate<float>(8) + 2, allocate<float4>(1));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
  expect_at_culprit(Fault::misaligned, {"a 16-byte read at byte 8"});
}

enum class Order { none, half_warp, warp, block };

__device__ void synchronise(Order order) {
  if (order == Order::half_warp) __syncwarp(0xFFFFU << (threadIdx.x & 16));
  if (order == Order::warp) __syncwarp();
  if (order == Order::block) __syncthreads();
}

// Bytes, so that neighbours share a word.
__global__ void exchange(int* results, int partner, Order before_read, Order before_rewrite) {
  __shared__ volatile char shared[64];
  shared[threadIdx.x] = 1;  // culprit
  synchronise(before_read);
  results[threadIdx.x] = shared[threadIdx.x ^ partner];  // culprit
  synchronise(before_rewrite);
  shared[threadIdx.x] = 2;  // culprit
}

TEST_F(Faults, RacesAreFoundInEveryOrderOfWarps) {
  const auto run = [](int partner, Order first, Order second) {
    exchange<<<1, 64>>>(allocate<int>(64), partner, first, second);
  };
  for (int seed = 0; seed < 5; ++seed) {
    use_device("sm_80", seed);
    for (const auto& [partner, too_weak, enough] : {std::tuple{1, Order::none, Order::half_warp},
                                                    {16, Order::half_warp, Order::warp},
                                                    {32, Order::warp, Order::block}}) {
      run(partner, enough, enough);
      expect_clean();
      run(partner, too_weak, enough);
      expect_at_culprit(Fault::race, {"exchange", "by thread ("});
      run(partner, enough, too_weak);
      expect_at_culprit(Fault::race, {"write", "read"});
    }
  }
}

__global__ void count_threads(int* result, bool waits) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);  // culprit
  if (waits) __syncthreads();
  if (threadIdx.x == 95) *result = count;  // culprit
}

TEST_F(Faults, AtomicsRaceOnlyWithPlainAccesses) {
  int* result = allocate<int>(1);
  count_threads<<<1, 96>>>(result, true);
  EXPECT_EQ(download(result, 1)[0], 96);
  count_threads<<<1, 96>>>(result, false);
  expect_at_culprit(Fault::race, {"atomic"});
}

// Warp 0 hands a value to warp 1 through a named barrier that warp 2 has no part in.
__global__ void hand_over(int* result, int reader, int threads) {
  __shared__ volatile int value;
  if (threadIdx.x == 0) value = 7;  // culprit
  if (threadIdx.x / 32 == 0) asm volatile("bar.arrive 1, %0;" : : "r"(threads) : "memory");
  if (threadIdx.x / 32 == 1)
    asm volatile("bar.sync 1, %0;" : : "r"(threads) : "memory");  // culprit
  if (threadIdx.x == reader) *result = value;                     // culprit
}

TEST_F(Faults, NamedBarriersOrderOnlyTheirOwnWarps) {
  int* result = allocate<int>(1);
  hand_over<<<1, 96>>>(result, 40, 64);
  EXPECT_EQ(download(result, 1)[0], 7);
  hand_over<<<1, 96>>>(result, 70, 64);
  expect_at_culprit(Fault::race, {});
  hand_over<<<1, 96>>>(allocate<int>(1), 40, 96);
  expect_at_culprit(Fault::deadlock, {"barrier", "thread (32, 0, 0)"});
}

__global__ void copy_two_stages(const int* values, int* results, int reader) {
  __shared__ int stages[2];
  if (threadIdx.x == 0) {
    stages[0] = stages[1] = 5;
    for (int i = 0; i < 2; ++i) {
      __pipeline_memcpy_async(&stages[i], values + i, sizeof(int));
      __pipeline_commit();
    }
    __pipeline_wait_prior(1);
  }
  __syncthreads();
  if (threadIdx.x == reader) results[0] = stages[0], results[1] = stages[1];  // culprit
  __syncthreads();
  __pipeline_wait_prior(0);
  if (threadIdx.x == 0) results[2] = stages[1];
}

TEST_F(Faults, AnAsynchronousCopyLandsOnlyAtItsWait) {
  int* results = allocate<int>(3);
  const int* values = upload<int>({10, 11});
  copy_two_stages<<<1, 2>>>(values, results, 0);
  EXPECT_EQ(download(results, 3), std::vector({10, -1, 11}));
  copy_two_stages<<<1, 2>>>(values, results, 1);
  expect_at_culprit(Fault::race, {"asynchronous copy"});
}

__global__ void wait_for_last_block(volatile int* flag) {
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
  if (threadIdx.x == 0) {
    while (*flag != 1) continue;  // culprit
  }
  __syncthreads();
}

TEST_F(Faults, WaitingForABlockThatCannotBeResidentIsADeadlock) {
  use_device("sm_86");  // One block of this size fits on each of its 82 multiprocessors.
  wait_for_last_block<<<82, 1024>>>(upload<int>({0}));
  expect_clean();
  wait_for_last_block<<<83, 1024>>>(upload<int>({0}));
  expect_at_culprit(Fault::deadlock,
                    {"polls", "1 more blocks", "thread (0, 0, 0) of block (0, 0, 0)"});
}

__global__ void shuffle_in_a_branch(int* results) {
  if (threadIdx.x < 16) results[threadIdx.x] = __shfl_xor_sync(~0U, threadIdx.x, 1);  // culprit
  __syncthreads();                                                                    // culprit
  results[threadIdx.x] += 1;
}

TEST_F(Faults, LanesThatWaitForEachOtherAreADeadlock) {
  shuffle_in_a_branch<<<1, 32>>>(allocate<int>(32));
  expect_at_culprit(Fault::deadlock, {"0x0000ffff at", "0xffff0000 at"});
}

__global__ __launch_bounds__(128) void bounded() {}  // culprit

TEST_F(Faults, LaunchesThatTheDriverRefuses) {
  const auto refuses = [](dim3 grid, dim3 block, size_t shared, const std::string& text) {
    bounded<<<grid, block, shared>>>();
    const Report report = expect_report(Fault::refused_launch, {"bounded", text});
    EXPECT_NE(source_text(report.source_line).find("// culprit"), std::string::npos);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess) << "it is not sticky";
  };
  refuses(0, 32, 0, "the grid's x must be from 1");
  refuses({1, 65536}, 32, 0, "the grid's y must be from 1 to 65535");
  refuses(1, {1, 1, 65}, 0, "the block's z");
  refuses(1, 129, 0, "may have 128 threads");
  refuses(1, 32, 48 * 1024 + 1, "allows 49152");
}

TEST_F(Faults, EachArchitectureHasItsOwnLimit) {
  for (const auto& [name, limit] : {std::pair{"sm_80", 163 * 1024}, {"sm_86", 99 * 1024}}) {
    use_device(name);
    cudaDeviceProp device;
    ASSERT_EQ(cudaGetDeviceProperties(&device, 0), cudaSuccess);
    EXPECT_EQ("sm_" + std::to_string(10 * device.major + device.minor), name);
    EXPECT_EQ(device.sharedMemPerBlockOptin, static_cast<size_t>(limit));
    constexpr auto kAttribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
    EXPECT_EQ(cudaFuncSetAttribute(bounded, kAttribute, limit + 1), cudaErrorInvalidValue);
    EXPECT_EQ(cudaFuncSetAttribute(bounded, kAttribute, limit), cudaSuccess);
    bounded<<<1, 32, limit>>>();
    expect_clean();
  }
  EXPECT_EXIT(use_device("sm_35"), testing::ExitedWithCode(70), "one of sm_80 sm_86");
}

__global__ void unknown_instruction(int* result) {
  if (result != nullptr) asm volatile("pmevent 1;");  // culprit
}

__global__ void unknown_modifier(int* result) {
  asm volatile("add.sat.s32 %0, %0, 1;" : "+r"(*result));  // culprit
}

TEST_F(Faults, UnknownPtxFailsByNameEvenIfItWouldNotRun) {
  unknown_instruction<<<1, 1>>>(nullptr);
  expect_at_culprit(Fault::unsupported, {"pmevent: the instruction is unknown"});
  unknown_modifier<<<1, 1>>>(nullptr);
  expect_at_culprit(Fault::unsupported, {"add.sat.s32: the modifier .sat is unknown"});
}

TEST_F(Faults, AReportThatNobodyTookFailsTheProgram) {
  const auto ignore_a_fault = [] {
    write_at<<<1, 1>>>(nullptr, 0);
    std::exit(0);
  };
  EXPECT_EXIT(ignore_a_fault(), testing::ExitedWithCode(70), "out-of-bounds");
}

}  // namespace
}  // namespace ptxsim::test
