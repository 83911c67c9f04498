// The state of a CUDA context. This header does not name the CUDA runtime, so a build without CUDA
// can include it.
#pragma once

#include <cstddef>
#include <memory>

#include "cuda/runtime/device_info.h"
#include "cuda/runtime/tuning.h"

namespace solkern::cuda {

// Memory on a GPU, which is freed with the last copy.
using DeviceMemory = std::shared_ptr<std::byte>;

struct Gpu {
  DeviceInfo device;
  void* stream;
  std::shared_ptr<void> pool;  // For the workspace of calls that supply none.
  Tuning tuning{};
};

// Each throws an ErrorKind::system error that names the cause.
std::shared_ptr<Gpu> open_gpu(int index, void* stream);
DeviceMemory allocate(const DeviceInfo& device, size_t bytes);
// Whether work on the GPU's stream goes into a graph, and so does not run yet.
bool is_being_captured(const Gpu& gpu);
// Waits for the GPU's stream, and gives the pool's unused memory back to the driver.
void trim_pool(const Gpu& gpu);

}  // namespace solkern::cuda
