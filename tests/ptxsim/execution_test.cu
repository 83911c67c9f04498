// Divergence, scheduling, poison and counts.
#include <cuda_fp16.h>

#include <algorithm>

#include "simulator_test.h"

namespace ptxsim::test {
namespace {

using Execution = SimulatorTest;

__host__ __device__ int collatz_steps(int n) {
  int steps = 0;
  for (; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return steps;
}

__global__ void diverge_and_meet(int* results) {
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (thread >= 70) return;
  const int steps = collatz_steps(thread + 1);
  __syncthreads();
  results[(blockIdx.y * gridDim.x + blockIdx.x) * 70 + thread] = __shfl_xor_sync(~0U, steps, 1);
}

TEST_F(Execution, DivergedLanesMeetAgainAndExitedOnesAreNotWaitedFor) {
  int* results = allocate<int>(6 * 70);
  diverge_and_meet<<<dim3(3, 2), dim3(5, 7, 3)>>>(results);
  const std::vector<int> steps = download(results, 6 * 70);
  for (int i = 0; i < 6 * 70; ++i) EXPECT_EQ(steps[i], collatz_steps((i % 70 ^ 1) + 1)) << i;
}

__global__ void count_under_a_lock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

TEST_F(Execution, ASpinningLaneLetsItsNeighboursRun) {
  int* memory = upload<int>({0, 0});
  count_under_a_lock<<<3, 64>>>(memory, memory + 1);
  EXPECT_EQ(download(memory, 2)[1], 192);
}

__global__ void take_tickets(int* next, int* tickets) {
  if (threadIdx.x % 32 == 0)
    tickets[(blockIdx.x * blockDim.x + threadIdx.x) / 32] = atomicAdd(next, 1);
}

TEST_F(Execution, BlocksAreAdmittedInOrderAndRunInASeededShuffle) {
  constexpr int kResident = 108 * 2;
  constexpr int kWarps = 3 * kResident * 32;
  const auto tickets = [&](int seed) {
    use_device("sm_80", seed);
    int* results = allocate<int>(kWarps);
    take_tickets<<<3 * kResident, 1024>>>(upload<int>({0}), results);
    return download(results, kWarps);
  };
  const std::vector<int> order = tickets(1);
  EXPECT_TRUE(order == tickets(1));
  EXPECT_FALSE(order == tickets(2));
  EXPECT_FALSE(std::is_sorted(order.begin(), order.begin() + 32));
  EXPECT_NE(std::min_element(order.begin(), order.end()) - order.begin(), 0);
  // Block b starts only after b − kResident + 1 blocks have finished.
  for (int warp = kResident * 32; warp < kWarps; ++warp)
    ASSERT_GE(order[warp], (warp / 32 - kResident + 1) * 32);
}

__global__ void read_fresh_memory(int* results, int index) {
  __shared__ volatile int shared[4];
  volatile int local[4];
  if (index == 0) shared[1] = 0, local[1] = 0;
  results[0] = shared[index];
  results[1] = local[index];
  results[2] = __shfl_sync(1, 5, 3);  // Lane 3 takes no part.
}

TEST_F(Execution, FreshMemoryIsPoisoned) {
  int* results = upload<int>({0, 0, 0});
  read_fresh_memory<<<1, 1>>>(results, 2);
  EXPECT_EQ(download(results, 3), std::vector({-1, -1, -1}));
}

__device__ const short kTable[4] = {-3, 1, 4, -1};
__constant__ float kScales[2] = {0.5F, -2.0F};

struct Arguments {
  char tag;
  double values[3];
};

// The pointer is generic, since the compiler cannot know its space.
__global__ void read_every_space(const __grid_constant__ Arguments arguments, double* results,
                                 int index) {
  __shared__ double shared[2];
  double local[2] = {10, 11};
  shared[index] = 20;
  const double* spaces[] = {arguments.values, local, shared, results};
  results[1] = 30;
  for (int i = 0; i < 4; ++i) results[2 + i] = spaces[(i + index) % 4][index];
  results[0] = kTable[index + 2] * kScales[index] + arguments.tag;
}

TEST_F(Execution, ReadsEveryStateSpace) {
  double* results = allocate<double>(6);
  read_every_space<<<1, 1>>>({-5, {1, 2, 3}}, results, 1);
  EXPECT_EQ(download(results, 6), std::vector<double>({-3, 30, 11, 20, 30, 2}));
}

__global__ void use_atomics(int* signed_values, unsigned* values, float* sum) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  atomicMin(signed_values, 50 - thread);
  atomicMax(signed_values + 1, 50 - thread);
  atomicOr(values, 1U << thread % 8);
  atomicAnd(values + 1, ~(1U << thread % 4));
  atomicXor(values + 2, thread);
  atomicInc(values + 3, 6);
  atomicAdd(sum, 0.25F);
}

TEST_F(Execution, Atomics) {
  int* signed_values = upload<int>({0, 0});
  unsigned* values = upload<unsigned>({0, 0xFF, 0, 0});
  float* sum = upload<float>({1});
  use_atomics<<<3, 34>>>(signed_values, values, sum);
  EXPECT_EQ(download(signed_values, 2), std::vector({-51, 50}));
  EXPECT_EQ(download(values, 4), std::vector<unsigned>({0xFF, 0xF0, 1, 102 % 7}));
  EXPECT_EQ(download(sum, 1)[0], 26.5F);
}

__global__ void use_collectives(int* results) {
  const int lane = threadIdx.x;
  int* own = results + 6 * lane;
  own[0] = __shfl_up_sync(~0U, lane, 3, 8);
  own[1] = __shfl_down_sync(~0U, lane, 3, 16);
  own[2] = __shfl_sync(~0U, lane, 6, 4);
  own[3] = __ballot_sync(0xFFFFU << (lane & 16), lane % 3 == 0);
  own[4] = __any_sync(0xFFFFU << (lane & 16), lane == 20);
  own[5] = __all_sync(0xFFFFU << (lane & 16), lane != 20);
}

TEST_F(Execution, ShufflesAndVotesKeepToTheirSegments) {
  int* results = allocate<int>(6 * 32);
  use_collectives<<<1, 32>>>(results);
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(
        download(results + 6 * lane, 6),
        std::vector({lane % 8 < 3 ? lane : lane - 3, lane % 16 > 12 ? lane : lane + 3,
                     lane / 4 * 4 + 2, lane < 16 ? 0x9249 : 0x49240000, lane / 16, 1 - lane / 16}));
  }
}

// The depth of 16 is covered by CUTLASS. With its second half zero, it must agree with that of 8.
__global__ void multiply_at_both_depths(const __half2* values, float4* results) {
  const auto* words = reinterpret_cast<const unsigned*>(values) + 3 * threadIdx.x;
  float4 shallow{1, 2, 3, 4};
  float4 deep = shallow;
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+f"(shallow.x), "+f"(shallow.y), "+f"(shallow.z), "+f"(shallow.w)
      : "r"(words[0]), "r"(words[1]), "r"(words[2]));
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%7,%7}, {%6,%7}, "
      "{%0,%1,%2,%3};"
      : "+f"(deep.x), "+f"(deep.y), "+f"(deep.z), "+f"(deep.w)
      : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(0));
  results[threadIdx.x] = shallow;
  results[32 + threadIdx.x] = deep;
}

TEST_F(Execution, BothDepthsOfMmaAgree) {
  std::vector<__half2> values;
  for (int i = 0; i < 96; ++i) values.push_back(__floats2half2_rn(i % 7 - 3, i % 11));
  float* results = allocate<float>(256);
  multiply_at_both_depths<<<1, 32>>>(upload(values), reinterpret_cast<float4*>(results));
  EXPECT_EQ(download(results, 128), download(results + 128, 128));
  EXPECT_EQ(take_launches().at(0).counts.tensor_core_flops, 2 * 16 * 8 * 24);
}

template <class T>
__global__ void read_with_strides(const T* values, T* results, int global_stride,
                                  int shared_stride) {
  __shared__ T shared[1024];
  shared[threadIdx.x] = values[threadIdx.x * global_stride];
  __syncthreads();
  results[threadIdx.x] = shared[threadIdx.x * shared_stride];  // counted
}

TEST_F(Execution, CountsSectorsAndBankConflicts) {
  const auto launch = [&]<class T>(T, int global_stride, int shared_stride) {
    read_with_strides<<<2, 32>>>(allocate<T>(1024), allocate<T>(32), global_stride, shared_stride);
    return take_launches().at(0);
  };
  const Launch dense = launch(0.0F, 1, 1);
  EXPECT_EQ(dense.blocks, 2);
  EXPECT_EQ(dense.counts.global_bytes_read, 256);
  EXPECT_EQ(dense.counts.global_sectors, 16);
  EXPECT_EQ(dense.counts.bank_conflicts, 0);
  EXPECT_EQ(launch(0.0F, 8, 1).counts.sector_efficiency(), 512.0 / (72 * 32));
  EXPECT_EQ(launch(0.0F, 0, 0).counts.global_bytes_read, 8);
  for (const auto& [stride, conflicts] : {std::pair{0, 0}, {2, 1}, {3, 0}, {32, 31}}) {
    EXPECT_EQ(launch(0.0F, 1, stride).counts.bank_conflicts, 2 * conflicts) << stride;
  }
  EXPECT_EQ(launch(short{}, 1, 1).counts.bank_conflicts, 0);
  EXPECT_EQ(launch(float4{}, 1, 1).counts.bank_conflicts, 0);
  const Launch wide = launch(float4{}, 1, 8);
  EXPECT_EQ(wide.counts.bank_conflicts, 2 * 4 * 7);
  for (const auto& [line, counts] : wide.by_line) {
    EXPECT_EQ(counts.bank_conflicts > 0, source_text(line).ends_with("// counted")) << line;
  }
}

__global__ void take_exponentials(float* values) {
  if (threadIdx.x < 20) values[threadIdx.x] = __expf(values[threadIdx.x]);
}

TEST_F(Execution, CountsSpecialFunctionsByThread) {
  take_exponentials<<<1, 32>>>(allocate<float>(20));
  EXPECT_EQ(take_launches().at(0).counts.special_function_operations, 20);
}

}  // namespace
}  // namespace ptxsim::test
