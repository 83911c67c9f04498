#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "bound/launch_meter.h"
#include "checks/launch_order.h"
#include "execution/device_memory.h"
#include "execution/kernel.h"
#include "ptxsim.h"

namespace ptxsim {

using Dim3 = std::array<int64_t, 3>;

constexpr int64_t volume(const Dim3& shape) { return shape[0] * shape[1] * shape[2]; }

constexpr Dim3 unflatten(int64_t index, const Dim3& shape) {
  return {index % shape[0], index / shape[0] % shape[1], index / shape[0] / shape[1]};
}

// Tensor memory has 128 lanes of these many 32-bit columns. Races are watched for each column of
// each band of 16 lanes, as if it were a few more bytes of shared memory.
inline constexpr int64_t kTensorColumns = 512;
inline constexpr int kBandLanes = 16;
inline constexpr int64_t kWatchedColumnBytes = 16;

// One launch, and what its blocks share.
struct Grid {
  int64_t warps_in_block() const { return (volume(block_shape) + kWarpSize - 1) / kWarpSize; }
  int64_t clusters() const { return volume(shape) / volume(cluster_shape); }
  Dim3 shape_in_clusters() const {
    return {shape[0] / cluster_shape[0], shape[1] / cluster_shape[1], shape[2] / cluster_shape[2]};
  }
  Dim3 block_index(int64_t cluster, int rank) const;

  int64_t shared_bytes() const { return kernel.dynamic_shared_offset + dynamic_shared_bytes; }
  int64_t tensor_memory_offset() const { return (shared_bytes() + 15) / 16 * 16; }
  int64_t watched_bytes() const {
    return tensor_memory_offset() +
           (kernel.uses_tensor_memory ? 8 * kTensorColumns * kWatchedColumnBytes : 0);
  }

  const Kernel& kernel;
  DeviceMemory& memory;
  Dim3 shape;
  Dim3 block_shape;
  int64_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
  Dim3 cluster_shape = {1, 1, 1};
  bool may_start_early = false;  // Programmatic dependent launch.
  LaunchOrder* order = nullptr;  // On devices that have that.
  LaunchMeter* meter = nullptr;  // While a bound is measured.

  int64_t next_cluster = 0;  // To be admitted, or cancelled by one that will do its work.
  std::vector<Counts> counts = std::vector<Counts>(kernel.operations.size());  // By instruction.
  // Rises whenever something happens that a spin loop could be waiting for.
  int64_t progress = 0;
};

// Admits clusters in launch order, `most_resident` blocks at a time, and runs them and their warps
// in an order that depends only on the seed. Throws a Stop at the first fault.
void run_grid(Grid& grid, int64_t most_resident, uint64_t seed);

}  // namespace ptxsim
