// Each kernel is right with no mistake, and is then made to leave out one step.
#include <cuda.h>

#include "../barriers.cuh"
#include "../simulator_test.h"

namespace ptxsim::test {
namespace {

enum class Omit { nothing, wait, fence, register_fence, bytes, last_barrier };

class HopperFaults : public SimulatorTest {
 protected:
  void expect_fault(Fault fault, const std::string& text) {
    expect_report(fault, {text});
    use_device("sm_90a");
  }

  void SetUp() override { use_device("sm_90a"); }

  template <class... Parameters>
  static void launch(void (*kernel)(Parameters...), int blocks, cudaLaunchAttribute attribute,
                     Parameters... arguments) {
    const cudaLaunchConfig_t configuration{dim3(blocks), dim3(32), 0, nullptr, &attribute, 1};
    cudaLaunchKernelEx(&configuration, kernel, arguments...);
  }
};

// Adds 1 to 32 numbers, which go in and out by bulk copies.
__global__ void add_one(int* values, Omit omit) {
  __shared__ __align__(16) int tile[32];
  __shared__ uint64_t barrier;
  initialise(barrier);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(&barrier)),
                 "r"(omit == Omit::bytes ? 256 : 128));
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, "
        "[%2];" ::"r"(shared(tile)),
        "l"(values), "r"(shared(&barrier))
        : "memory");
  }
  __syncthreads();
  if (omit != Omit::wait) wait(barrier);
  ++tile[threadIdx.x];
  if (omit != Omit::fence) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;" ::"l"(values),
                 "r"(shared(tile))
                 : "memory");
    asm volatile("cp.async.bulk.commit_group;");
    if (omit != Omit::last_barrier) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    static_cast<volatile int*>(tile)[0] = 0;
  }
}

TEST_F(HopperFaults, BulkCopiesNeedTheirWaitsAndAProxyFence) {
  const auto run = [](Omit omit) {
    int* values = upload(std::vector<int>(32, 6));
    add_one<<<1, 32>>>(values, omit);
    return values;
  };
  EXPECT_EQ(download(run(Omit::nothing), 32), std::vector<int>(32, 7));
  run(Omit::wait);
  expect_fault(Fault::race, "after the asynchronous copy");
  run(Omit::fence);
  expect_fault(Fault::race, "no proxy fence orders");
  run(Omit::last_barrier);
  expect_fault(Fault::race, "no wait orders this write");
  run(Omit::bytes);
  expect_fault(Fault::deadlock, "mbarrier");
}

// Reverses 32 numbers, which come by cp.async.
__global__ void reverse(int* values, Omit omit) {
  __shared__ int tile[32];
  __shared__ uint64_t barrier;
  initialise(barrier);
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(values),
               "r"(omit == Omit::bytes ? 256 : 128));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared(tile + threadIdx.x)),
               "l"(values + threadIdx.x)
               : "memory");
  if (omit != Omit::wait)
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared(&barrier)) : "memory");
  __syncwarp();
  if (threadIdx.x == 0)
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(&barrier)) : "memory");
  wait(barrier);
  values[threadIdx.x] = tile[31 - threadIdx.x];
}

TEST_F(HopperFaults, AnMbarrierWaitsOnlyForTheCopiesThatItIsToldOf) {
  const auto run = [](Omit omit) {
    std::vector<int> numbers(32, 6);
    numbers.back() = 7;
    int* values = upload(numbers);
    reverse<<<1, 32>>>(values, omit);
    return values;
  };
  EXPECT_EQ(download(run(Omit::nothing), 2), std::vector({7, 6}));
  run(Omit::wait);
  expect_fault(Fault::race, "after the asynchronous copy");
  run(Omit::bytes);
  expect_fault(Fault::out_of_bounds, "a bulk copy of 256 bytes");
}

__global__ void multiply_ones(float* result, Omit omit) {
  __shared__ __align__(128) uint32_t operand[1024];
  const uint64_t descriptor = fill_operand(operand, omit != Omit::fence);
  float sums[4] = {1, 1, 1, 1};
  if (omit != Omit::register_fence) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "l"(descriptor));
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  if (omit != Omit::wait) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  result[threadIdx.x] = sums[0];
}

TEST_F(HopperFaults, WarpgroupProductsNeedTheirWaitAndBothFences) {
  const auto run = [](Omit omit) {
    float* result = allocate<float>(128);
    multiply_ones<<<1, 128>>>(result, omit);
    return result;
  };
  EXPECT_EQ(download(run(Omit::nothing), 128), std::vector<float>(128, 17));
  run(Omit::wait);
  expect_fault(Fault::race, "no wgmma.wait_group");
  run(Omit::fence);
  expect_fault(Fault::race, "no proxy fence");
  run(Omit::register_fence);
  expect_fault(Fault::race, "no wgmma.fence");
}

// The left operand is in registers, which each round makes anew: ones, and then twos.
__global__ void multiply_registers(float* result, int rounds, Omit omit) {
  __shared__ __align__(128) uint32_t operand[1024];
  const uint64_t descriptor = fill_operand(operand, true);
  asm volatile(
      "{ .reg .b32 left, round; .reg .f32 sum<4>; .reg .pred more, adds, fences, waits;"
      "  setp.ne.b32 fences, %3, 0; setp.ne.b32 waits, %4, 0; mov.b32 round, 0;"
      "  wgmma.fence.sync.aligned;"
      "again: mad.lo.s32 left, round, 0x04000400, 0x3C003C00; setp.ne.b32 adds, round, 0;"
      "  @fences wgmma.fence.sync.aligned;"
      "  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {sum0, sum1, sum2, sum3},"
      "      {left, left, left, left}, %1, adds, 1, 1, 0;"
      "  wgmma.commit_group.sync.aligned; @waits wgmma.wait_group.sync.aligned 0;"
      "  add.s32 round, round, 1; setp.lt.s32 more, round, %2; @more bra again;"
      "  wgmma.wait_group.sync.aligned 0; mov.f32 %0, sum0; }"
      : "=f"(result[threadIdx.x])
      : "l"(descriptor), "r"(rounds), "r"(int{omit != Omit::register_fence}),
        "r"(int{omit != Omit::wait})
      : "memory");
}

TEST_F(HopperFaults, AnOperandInRegistersNeedsAFenceAndStaysUntilTheWait) {
  const auto run = [](int rounds, Omit omit) {
    float* result = allocate<float>(128);
    multiply_registers<<<1, 128>>>(result, rounds, omit);
    return result;
  };
  EXPECT_EQ(download(run(2, Omit::nothing), 128), std::vector<float>(128, 48));
  run(1, Omit::register_fence);
  expect_fault(Fault::race, "no wgmma.fence");
  run(2, Omit::wait);
  expect_fault(Fault::race, "no wgmma.wait_group");
}

__global__ void read_neighbour(int* result, Omit omit) {
  __shared__ int own;
  const auto meet = [] {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  };
  if (threadIdx.x == 0) own = 10 + blockIdx.x;
  if (omit != Omit::wait) meet();
  if (omit == Omit::last_barrier && blockIdx.x % 2 == 0) return;
  if (omit == Omit::last_barrier) meet();
  result[blockIdx.x] =
      *static_cast<int*>(__cluster_map_shared_rank(&own, __clusterRelativeBlockRank() ^ 1));
  meet();
}

TEST_F(HopperFaults, ClustersShareMemoryBetweenBarriers) {
  cudaLaunchAttribute pairs{cudaLaunchAttributeClusterDimension};
  pairs.val.clusterDim = {2, 1, 1};
  int* result = allocate<int>(4);
  launch(read_neighbour, 4, pairs, result, Omit::nothing);
  EXPECT_EQ(download(result, 4), std::vector({11, 10, 13, 12}));
  launch(read_neighbour, 4, pairs, result, Omit::wait);
  expect_fault(Fault::race, "of the cluster's block");
  launch(read_neighbour, 4, pairs, allocate<int>(4), Omit::last_barrier);
  expect_fault(Fault::undefined_behaviour, "which has exited");
  launch(read_neighbour, 3, pairs, allocate<int>(4), Omit::nothing);
  expect_fault(Fault::refused_launch, "a multiple of the cluster's 2");
}

// The first block sends 32 numbers to the second, and then writes over them.
__global__ void send_numbers(int* values, Omit omit) {
  __shared__ __align__(16) int tile[32];
  __shared__ uint64_t barrier;
  const auto meet = [] {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  };
  initialise(barrier);
  if (blockIdx.x == 0) tile[threadIdx.x] = values[threadIdx.x] + 1;
  if (omit != Omit::fence) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  if (blockIdx.x == 1 && threadIdx.x == 0)
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(shared(&barrier)));
  meet();
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    asm volatile(
        "{ .reg .b32 to, signal; mapa.shared::cluster.u32 to, %0, 1;"
        "  mapa.shared::cluster.u32 signal, %1, 1;"
        "  cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
        " [to], [%0], 128, [signal]; }" ::"r"(shared(tile)),
        "r"(shared(&barrier))
        : "memory");
  }
  if (blockIdx.x == 1 && omit != Omit::wait) wait(barrier);
  if (omit != Omit::last_barrier) meet();
  if (blockIdx.x == 0) static_cast<volatile int*>(tile)[threadIdx.x] = 0;
  if (blockIdx.x == 1) values[threadIdx.x] = tile[threadIdx.x];
  meet();
}

TEST_F(HopperFaults, ACopyBetweenBlocksHoldsBothEndsUntilItsWait) {
  cudaLaunchAttribute pair{cudaLaunchAttributeClusterDimension};
  pair.val.clusterDim = {2, 1, 1};
  const auto run = [&](Omit omit) {
    int* values = upload(std::vector<int>(32, 6));
    launch(send_numbers, 2, pair, values, omit);
    return values;
  };
  EXPECT_EQ(download(run(Omit::nothing), 32), std::vector<int>(32, 7));
  run(Omit::fence);
  expect_fault(Fault::race, "no proxy fence orders");
  run(Omit::wait);
  expect_fault(Fault::race, "after the asynchronous");
  run(Omit::last_barrier);
  expect_fault(Fault::race, "this write");
}

enum class Order { waits_first, triggers_first, never_waits };

__global__ void copy_number(const int* from, int* to, Order order) {
  if (order == Order::triggers_first) asm volatile("griddepcontrol.launch_dependents;");
  if (order != Order::never_waits) asm volatile("griddepcontrol.wait;" ::: "memory");
  *to = *from;
}

TEST_F(HopperFaults, AnEarlyLaunchMustWaitForWhatMayStillRun) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  // The third launch reads one of the first two's results.
  const auto run = [&](Order second, Order third, int read) {
    int* numbers = upload(std::vector({5, 0, 0, 0}));
    copy_number<<<1, 32>>>(numbers, numbers + 1, Order::never_waits);
    launch<const int*>(copy_number, 1, early, numbers + 1, numbers + 2, second);
    launch<const int*>(copy_number, 1, early, numbers + read, numbers + 3, third);
    return numbers + 3;
  };
  EXPECT_EQ(download(run(Order::triggers_first, Order::waits_first, 2), 1)[0], 5);
  EXPECT_EQ(download(run(Order::waits_first, Order::never_waits, 1), 1)[0], 5);
  run(Order::waits_first, Order::never_waits, 2);
  expect_fault(Fault::race, "no griddepcontrol.wait");
  run(Order::triggers_first, Order::never_waits, 1);
  expect_fault(Fault::race, "no griddepcontrol.wait");
}

TEST_F(HopperFaults, TensorMapsAreRefusedAsTheDriverWould) {
  const auto encode = [](int offset, cuuint64_t stride, cuuint32_t box_columns) {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    CUtensorMap map;
    const cuuint64_t sizes[] = {512, 4};
    const cuuint32_t box[] = {box_columns, 4};
    const cuuint32_t steps[] = {1, 1};
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
        &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, allocate<char>(8192) + offset, sizes, &stride,
        box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  EXPECT_EQ(encode(0, 1024, 64), CUDA_SUCCESS);
  for (const auto& [offset, stride, columns, text] :
       {std::tuple{8, 1024, 64, "aligned to 16 bytes"},
        {0, 1032, 64, "a multiple of 16 bytes below"},
        {0, 1024, 60, "rows must be a multiple of 16"},
        {0, 1024, 128, "must fit the swizzle"},
        {0, 1024, 512, "from 1 to 256"}}) {
    EXPECT_EQ(encode(offset, stride, columns), CUDA_ERROR_INVALID_VALUE);
    expect_fault(Fault::refused_launch, text);
  }
}

TEST_F(HopperFaults, ItsCodeRunsOnNoOtherDevice) {
  use_device("sm_100a");
  multiply_ones<<<1, 128>>>(allocate<float>(128), Omit::nothing);
  expect_fault(Fault::refused_launch, "no PTX that sm_100 can run");
}

}  // namespace
}  // namespace ptxsim::test
