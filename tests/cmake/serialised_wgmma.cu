#include <cstdint>

// A planted fault: it touches a sum while a product that writes it is in flight.
__global__ void serialised(float* values, uint64_t left, uint64_t right, int steps) {
  float sums[4] = {values[0], values[1], values[2], values[3]};
  const auto multiply = [&] {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "l"(left), "l"(right));
  };
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  for (int step = 0; step < steps; ++step) {
    multiply();
    sums[0] *= values[8 + step];
    multiply();
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  values[threadIdx.x] = sums[0] + sums[1] + sums[2] + sums[3];
}
