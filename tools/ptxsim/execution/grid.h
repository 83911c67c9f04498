#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "execution/device_memory.h"
#include "execution/kernel.h"
#include "ptxsim.h"

namespace ptxsim {

using Dim3 = std::array<int64_t, 3>;

constexpr int64_t volume(const Dim3& shape) { return shape[0] * shape[1] * shape[2]; }

constexpr Dim3 unflatten(int64_t index, const Dim3& shape) {
  return {index % shape[0], index / shape[0] % shape[1], index / shape[0] / shape[1]};
}

// One launch, and what its blocks share.
struct Grid {
  const Kernel& kernel;
  DeviceMemory& memory;
  Dim3 shape;
  Dim3 block_shape;
  int64_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;

  std::vector<Counts> counts = std::vector<Counts>(kernel.operations.size());  // By instruction.
  // Rises whenever something happens that a spin loop could be waiting for.
  int64_t progress = 0;
};

// Admits blocks in launch order, `most_resident` at a time, and runs them and their warps in an
// order that depends only on the seed. Throws a Stop at the first fault.
void run_grid(Grid& grid, int64_t most_resident, uint64_t seed);

}  // namespace ptxsim
