// Errors of the CUDA runtime, and the state that the driver keeps for each thread.
#include <cudaTypedefs.h>

#include "core/fail.h"
#include "cuda/runtime/api.h"

namespace solkern::cuda {
namespace {

CUcontext current_context() {
  static const auto kGetCurrent =
      reinterpret_cast<PFN_cuCtxGetCurrent_v4000>(driver_function("cuCtxGetCurrent"));
  CUcontext context = nullptr;
  if (const CUresult status = kGetCurrent(&context); status != CUDA_SUCCESS)
    fail_system("cannot ask for the current context: driver error {}", static_cast<int>(status));
  return context;
}

PFN_cuCtxSetCurrent_v4000 context_setter() {
  static const auto kSetCurrent =
      reinterpret_cast<PFN_cuCtxSetCurrent_v4000>(driver_function("cuCtxSetCurrent"));
  return kSetCurrent;
}

bool is_current_device(int index) {
  int current = 0;
  check(cudaGetDevice(&current), "ask for the current device");
  return current == index;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // The error is reported here, so clear it, or the caller's own code would see it too.
  static_cast<void>(cudaGetLastError());
  fail_system("cannot {}: {}", action, cudaGetErrorString(status));
}

void* driver_function(const char* name) {
  constexpr unsigned kInterfaceVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kInterfaceVersion, cudaEnableDefault),
        "ask the driver for a function");
  if (function == nullptr) fail_system("cannot use the driver: it has no {}", name);
  return function;
}

DeviceGuard::DeviceGuard(int index) : earlier_context_(current_context()) {
  if (earlier_context_ != nullptr && is_current_device(index)) return;
  context_setter();  // Looked up here, where a failure can still be thrown.
  check(cudaSetDevice(index), "select the device");
  has_switched_ = true;
}

DeviceGuard::~DeviceGuard() {
  if (has_switched_) context_setter()(static_cast<CUcontext>(earlier_context_));
}

OutsideCapture::OutsideCapture() {
  check(cudaThreadExchangeStreamCaptureMode(&other_mode_), "step outside a graph capture");
}

OutsideCapture::~OutsideCapture() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&other_mode_));
}

}  // namespace solkern::cuda
