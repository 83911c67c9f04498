#pragma once

#include "cuda/runtime/device_info.h"

namespace solkern::cuda {

// Whether this build has warpgroup kernels for the GPU. Their code runs on no later architecture.
inline bool has_warpgroups(const DeviceInfo& device) {
  return (device.architecture == "sm_90" && device.code_capability == 90) ||
         (device.architecture == "sm_100" && device.code_capability == 100);
}

}  // namespace solkern::cuda
