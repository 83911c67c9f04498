// For code that calls the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/runtime/gpu.h"

namespace solkern::cuda {

// Throws an ErrorKind::system error, "cannot <action>: <reason>", unless the call succeeded.
void check(cudaError_t status, const char* action);

inline cudaStream_t stream_of(const Gpu& gpu) { return static_cast<cudaStream_t>(gpu.stream); }

// A function of the driver. Asking the runtime for it spares the library a link to the driver.
void* driver_function(const char* name);

// Gives the thread a current context on a device for as long as it lives, and then restores the
// context that it had, or none. Selecting the earlier device again would create a context on it.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  bool has_switched_ = false;
  void* earlier_context_ = nullptr;
};

// Lets the thread make calls that a graph capture would otherwise refuse, such as cudaMalloc, for
// as long as it lives. They take effect at once and do not become part of the graph.
class OutsideCapture {
 public:
  OutsideCapture();
  ~OutsideCapture();
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  cudaStreamCaptureMode other_mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace solkern::cuda
