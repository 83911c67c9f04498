// The devices that the simulator can be, and what their drivers refuse.
#pragma once

#include <cstdint>
#include <string>

#include "bound/rates.h"
#include "execution/grid.h"

namespace ptxsim {

// From the table of compute capabilities in NVIDIA's CUDA programming guide.
struct Device {
  static constexpr int64_t kMostThreadsInBlock = 1024;
  static constexpr Dim3 kLargestBlock = {1024, 1024, 64};
  static constexpr Dim3 kLargestGrid = {INT32_MAX, 65535, 65535};
  static constexpr int64_t kSharedWithoutOptIn = int64_t{48} * 1024;
  static constexpr int64_t kSharedReservedForBlock = 1024;
  static constexpr int64_t kRegisters = 65536;

  // The one that $PTXSIM_ARCH names. Exits if there is none of that name.
  static Device from_environment();

  int64_t most_shared_in_block() const {
    return shared_in_multiprocessor - kSharedReservedForBlock;
  }
  // PTX does not say how many registers a kernel takes, so they set no limit here.
  int64_t resident_blocks(int64_t threads, int64_t shared_bytes) const;
  // A cluster lies within one group of multiprocessors (a GPC), so some room may stay unused.
  int64_t resident_clusters(int64_t threads, int64_t shared_bytes, int64_t blocks_in_cluster) const;
  // And tensor maps, and dependent launch.
  bool has_clusters() const { return capability >= 90; }
  // Throws a Stop if the driver would refuse this launch.
  void check_launch(const Grid& grid, int64_t most_dynamic_shared) const;

  const char* architecture;
  const char* name;
  int capability;  // 86 for sm_86
  int64_t multiprocessors;
  int64_t threads_in_multiprocessor;
  int64_t blocks_in_multiprocessor;
  int64_t shared_in_multiprocessor;
  int64_t l2_bytes;
  int64_t memory_bytes;
  Rates rates;
};

int64_t most_threads(const Kernel& kernel);

}  // namespace ptxsim
