#pragma once

#include "cuda/runtime/device_info.h"
#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

int64_t resident_clusters(const DeviceInfo& device, const void* function, int threads,
                          int shared_bytes, int blocks_in_cluster);

// How many of the kernel's clusters run at once, on sm_90 and later. A cluster must lie within one
// group of multiprocessors, and only the driver knows the groups' sizes.
template <class Params>
int64_t resident_clusters(const DeviceInfo& device, const Kernel<Params>& kernel) {
  return resident_clusters(device, reinterpret_cast<const void*>(kernel.function), kernel.threads,
                           kernel.shared_bytes, kernel.blocks_in_cluster);
}

}  // namespace solkern::cuda
