// Kernels whose bounds follow by hand from an H100's rates.
#include "ptxsim_bound.h"
#include "simulator_test.h"

namespace ptxsim::test {
namespace {

constexpr double kMegahertz = 1750;
constexpr double kBytesPerUs = 3e6;
constexpr double kFirstLaunchUs = 2.2;
constexpr int kMultiprocessors = 132;

class Bounds : public SimulatorTest {
 protected:
  Bounds() { use_device("sm_90a"); }

  template <class Launches>
  static Bound bound_of(Launches launches, std::optional<int64_t> sampled_blocks = {}) {
    start_bound(sampled_blocks);
    launches();
    return take_bound();
  }

  static void expect_busiest(const LaunchBound& launch, const char* unit, double microseconds) {
    EXPECT_STREQ(launch.units.front().unit, unit);
    EXPECT_NEAR(launch.units.front().microseconds, microseconds, 1e-9);
  }
};

__global__ void exponentials(int count) {
  float x = 0;
  for (int i = 0; i < count; ++i) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
}

__global__ void products(int count) {
  float d[4] = {};
  for (int i = 0; i < count; ++i) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(0));
  }
}

__global__ void copy(const int4* from, int4* to, int stride_of_blocks) {
  to[blockIdx.x * blockDim.x + threadIdx.x] = from[blockIdx.x * stride_of_blocks + threadIdx.x];
}

__global__ void strided_stores(int stride) {
  __shared__ volatile int words[32 * 32];
  words[threadIdx.x * stride] = 0;
}

TEST_F(Bounds, TheFullestSchedulerSetsTheBound) {
  constexpr double kWarpUs = 10 * 32 / 4 / kMegahertz;  // A scheduler has 4 of the 16 lanes.
  const Bound bound = bound_of([] {
    exponentials<<<1, 32>>>(10);
    exponentials<<<kMultiprocessors, 128>>>(10);
    exponentials<<<kMultiprocessors + 1, 128>>>(10);
  });
  ASSERT_EQ(bound.launches.size(), 3U);
  expect_busiest(bound.launches[0], "special_functions", kWarpUs);
  expect_busiest(bound.launches[1], "special_functions", kWarpUs);
  expect_busiest(bound.launches[2], "special_functions", 2 * kWarpUs);
  EXPECT_EQ(bound.launches[0].resident_warps, 0.25);
  EXPECT_EQ(bound.launches[2].resident_warps, 2);
  EXPECT_NEAR(bound.microseconds, kFirstLaunchUs + 4 * kWarpUs, 1e-9);
}

TEST_F(Bounds, ProductsAndBankConflictsTakeTheirUnitsTime) {
  const Bound bound = bound_of([] {
    products<<<1, 256>>>(5);
    strided_stores<<<1, 32>>>(1);
    strided_stores<<<1, 32>>>(32);
  });
  expect_busiest(bound.launches[0], "tensor_cores", 8 * 5 * 2048 / 2560.0 / kMegahertz);
  expect_busiest(bound.launches[1], "shared_memory", 1 / kMegahertz);
  expect_busiest(bound.launches[2], "shared_memory", 32 / kMegahertz);
}

TEST_F(Bounds, OnlyTheFirstReadOfAnInputComesFromMemory) {
  constexpr int kInBlock = 64 * sizeof(int4);
  int4* input = allocate<int4>(kMultiprocessors * 64);
  int4* other = allocate<int4>(kMultiprocessors * 64);
  int4* output = allocate<int4>(kMultiprocessors * 64);
  const auto launches = [&] {
    copy<<<kMultiprocessors, 64>>>(input, output, 64);
    copy<<<kMultiprocessors, 64>>>(input, output, 64);
    copy<<<kMultiprocessors, 64>>>(other, output, 0);
    copy<<<kMultiprocessors, 64>>>(output, other, 64);
  };
  const Bound bound = bound_of(launches);
  expect_busiest(bound.launches[0], "memory", kMultiprocessors * kInBlock / kBytesPerUs);
  for (const int i : {1, 2, 3}) expect_busiest(bound.launches[i], "l2", kInBlock / 32 / kMegahertz);
  EXPECT_NEAR(bound_of(launches, 4).microseconds, bound.microseconds, 1e-9);
}

TEST_F(Bounds, ASampleRunsFewBlocksAndStandsForAll) {
  const auto launch = [] { exponentials<<<1000, 128>>>(3); };
  const Bound whole = bound_of(launch);
  const int64_t all_instructions = take_launches().back().counts.warp_instructions;
  const Bound sampled = bound_of(launch, 8);
  EXPECT_EQ(take_launches().back().counts.warp_instructions, all_instructions / 1000 * 8);
  EXPECT_EQ(sampled.launches[0].blocks_run, 8);
  EXPECT_EQ(sampled.launches[0].ptx_instructions, all_instructions);
  EXPECT_NEAR(sampled.microseconds, whole.microseconds, 1e-9);
}

TEST_F(Bounds, ALaunchThatNeedsNoEarlierOneRunsBesideIt) {
  const Bound bound = bound_of([] {
    exponentials<<<1, 32>>>(10);
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{.gridDim = 1, .blockDim = 32, .attrs = &early, .numAttrs = 1};
    cudaLaunchKernelEx(&config, exponentials, 4);
  });
  EXPECT_TRUE(bound.launches[1].is_independent);
  EXPECT_NEAR(bound.microseconds, kFirstLaunchUs + 10 * 8 / kMegahertz, 1e-9);
}

}  // namespace
}  // namespace ptxsim::test
