#include "cuda/runtime/occupancy.h"

#include <map>
#include <mutex>

#include "cuda/runtime/api.h"

namespace solkern::cuda {

int64_t resident_clusters(const DeviceInfo& device, const void* function, int threads,
                          int shared_bytes, int blocks_in_cluster) {
  // Every call's plan asks, and the driver's answer for a kernel on a device never changes.
  static std::mutex mutex;
  static std::map<std::pair<int, const void*>, int> answers;
  const std::scoped_lock lock(mutex);
  const std::pair question(device.index, function);
  if (const auto known = answers.find(question); known != answers.end()) return known->second;

  const DeviceGuard guard(device.index);
  const OutsideCapture outside;
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "give a kernel its shared memory");
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {static_cast<unsigned>(blocks_in_cluster), 1, 1};
  const cudaLaunchConfig_t configuration{dim3(blocks_in_cluster),
                                         dim3(threads),
                                         static_cast<size_t>(shared_bytes),
                                         nullptr,
                                         &cluster,
                                         1};
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, function, &configuration),
        "ask how many clusters the device holds");
  return answers[question] = clusters;
}

}  // namespace solkern::cuda
