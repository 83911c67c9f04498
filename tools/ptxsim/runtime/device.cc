#include "runtime/device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "checks/report.h"

namespace ptxsim {
namespace {

constexpr int64_t kKibi = 1024;
constexpr int64_t kMebi = kKibi * kKibi;
constexpr int64_t kGibi = kKibi * kMebi;

constexpr std::array kDevices = {Device{"sm_80", "ptxsim (as an A100)", 80, 108, 2048, 32,
                                        164 * kKibi, 40 * kMebi, 40 * kGibi, kA100Rates},
                                 Device{"sm_86", "ptxsim (as an RTX 3090)", 86, 82, 1536, 16,
                                        100 * kKibi, 6 * kMebi, 24 * kGibi, kRtx3090Rates},
                                 Device{"sm_90a", "ptxsim (as an H100)", 90, 132, 2048, 32,
                                        228 * kKibi, 50 * kMebi, 80 * kGibi, kH100Rates},
                                 Device{"sm_100a", "ptxsim (as a B200)", 100, 148, 2048, 32,
                                        228 * kKibi, 126 * kMebi, 180 * kGibi, kB200Rates}};

void check_shape(const char* name, const Dim3& shape, const Dim3& largest) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 1 && shape[axis] <= largest[axis]) continue;
    throw Stop(Fault::refused_launch, text("the {}'s {} must be from 1 to {}, got {}", name,
                                           "xyz"[axis], largest[axis], shape[axis]));
  }
}

}  // namespace

Device Device::from_environment() {
  const char* name = std::getenv("PTXSIM_ARCH");
  std::string known;
  for (Device device : kDevices) {
    if (const char* count = std::getenv("PTXSIM_MULTIPROCESSORS"))
      device.multiprocessors = std::max(std::atoi(count), 1);
    if (name == nullptr || std::string_view(name) == device.architecture) return device;
    known += text(" {}", device.architecture);
  }
  std::fprintf(stderr, "ptxsim: PTXSIM_ARCH must be one of%s, got \"%s\"\n", known.c_str(), name);
  std::_Exit(kReportExitStatus);
}

int64_t Device::resident_blocks(int64_t threads, int64_t shared_bytes) const {
  const int64_t warps = (threads + kWarpSize - 1) / kWarpSize;
  return std::min({blocks_in_multiprocessor, threads_in_multiprocessor / (warps * kWarpSize),
                   shared_in_multiprocessor / (shared_bytes + kSharedReservedForBlock)});
}

// A real GPU's groups depend on which multiprocessors were fused off. Here the pairs of them
// (TPCs) are spread evenly over the fewest groups, which is the kindest case.
int64_t Device::resident_clusters(int64_t threads, int64_t shared_bytes,
                                  int64_t blocks_in_cluster) const {
  const int64_t most_in_group = capability >= 100 ? 20 : 18;
  int64_t clusters = 0;
  int64_t left = multiprocessors;
  for (int64_t groups = (left + most_in_group - 1) / most_in_group; groups > 0; --groups) {
    const int64_t in_group = groups > 1 ? left / groups / 2 * 2 : left;
    clusters += in_group * resident_blocks(threads, shared_bytes) / blocks_in_cluster;
    left -= in_group;
  }
  return clusters;
}

int64_t most_threads(const Kernel& kernel) {
  return kernel.entry->most_threads > 0 ? kernel.entry->most_threads : Device::kMostThreadsInBlock;
}

void Device::check_launch(const Grid& grid, int64_t most_dynamic_shared) const {
  check_shape("grid", grid.shape, Device::kLargestGrid);
  check_shape("block", grid.block_shape, Device::kLargestBlock);
  if (volume(grid.block_shape) > most_threads(grid.kernel)) {
    throw Stop(Fault::refused_launch, text("a block of this kernel may have {} threads, got {}",
                                           most_threads(grid.kernel), volume(grid.block_shape)));
  }
  for (size_t axis = 0; axis < grid.shape.size(); ++axis) {
    if (grid.cluster_shape[axis] >= 1 && grid.shape[axis] % grid.cluster_shape[axis] == 0) continue;
    throw Stop(Fault::refused_launch,
               text("the grid's {} must be a multiple of the cluster's {}, got {}", "xyz"[axis],
                    grid.cluster_shape[axis], grid.shape[axis]));
  }
  if (const int64_t most = has_clusters() ? 8 : 1; volume(grid.cluster_shape) > most) {
    throw Stop(Fault::refused_launch,
               text("a cluster may have {} blocks, got {}", most, volume(grid.cluster_shape)));
  }
  if (grid.dynamic_shared_bytes < 0 || grid.dynamic_shared_bytes > most_dynamic_shared) {
    throw Stop(Fault::refused_launch,
               text("it asks for {} bytes of dynamic shared memory, and its attribute allows {}",
                    grid.dynamic_shared_bytes, most_dynamic_shared));
  }
}

}  // namespace ptxsim
