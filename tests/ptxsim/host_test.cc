// Mistakes on the host's side.
#include <array>

#include "simulator_test.h"

namespace ptxsim::test {
namespace {

using Host = SimulatorTest;

TEST_F(Host, ReadingDeviceMemoryEndsTheProgramWithTheLine) {
  const volatile int* values = allocate<int>(4);
  const std::string line = "host_test.cc:" + std::to_string(__LINE__ + 1);
  const auto read = [&] { std::exit(values[3]); };
  EXPECT_EXIT(read(), testing::ExitedWithCode(70),
              "byte 12 of an allocation of 16 bytes\n.*host thread.*\n.*" + line);
}

TEST_F(Host, CopiesAreChecked) {
  std::array<int, 8> values{};
  int* device = allocate<int>(4);
  cudaMemcpy(values.data(), device, sizeof(values), cudaMemcpyDeviceToHost);
  expect_report(Fault::out_of_bounds, {"a copy of 32 bytes"});
  cudaMemcpy(device, device + 2, 8, cudaMemcpyHostToDevice);
  expect_report(Fault::host_access, {});
  cudaMemset(device + 1, 0, 16);
  expect_report(Fault::out_of_bounds, {"a memset"});
  cudaFree(device + 1);
  expect_report(Fault::out_of_bounds, {"cudaFree"});
}

TEST_F(Host, MemoryIsPoisonedAndFinite) {
  EXPECT_EQ(download(allocate<int>(3), 3), std::vector({-1, -1, -1}));
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, size_t{41} << 30), cudaErrorMemoryAllocation);
}

}  // namespace
}  // namespace ptxsim::test
