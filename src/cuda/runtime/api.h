// For code that calls the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/runtime/gpu.h"

namespace solkern::cuda {

// Throws an ErrorKind::system error, "cannot <action>: <reason>", unless the call succeeded.
void check(cudaError_t status, const char* action);

inline cudaStream_t stream_of(const Gpu& gpu) { return static_cast<cudaStream_t>(gpu.stream); }

// Makes a card the thread's current one for as long as it lives.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int index_;
  int earlier_ = 0;
};

}  // namespace solkern::cuda
