// The runtime's functions for devices and errors.
#include <cstdio>
#include <utility>

#include "runtime/contexts.h"
#include "runtime/simulator.h"

using namespace ptxsim;

namespace {

bool is_device(int index) { return index >= 0 && index < device_count(); }

std::map<cudaDeviceAttr, int64_t> attributes_of(const Device& device) {
  return {{cudaDevAttrComputeCapabilityMajor, device.capability / 10},
          {cudaDevAttrComputeCapabilityMinor, device.capability % 10},
          {cudaDevAttrMultiProcessorCount, device.multiprocessors},
          {cudaDevAttrWarpSize, kWarpSize},
          {cudaDevAttrMaxThreadsPerBlock, Device::kMostThreadsInBlock},
          {cudaDevAttrMaxThreadsPerMultiProcessor, device.threads_in_multiprocessor},
          {cudaDevAttrMaxBlocksPerMultiprocessor, device.blocks_in_multiprocessor},
          {cudaDevAttrMaxGridDimX, Device::kLargestGrid[0]},
          {cudaDevAttrMaxGridDimY, Device::kLargestGrid[1]},
          {cudaDevAttrMaxGridDimZ, Device::kLargestGrid[2]},
          {cudaDevAttrMaxRegistersPerBlock, Device::kRegisters},
          {cudaDevAttrMaxSharedMemoryPerBlock, Device::kSharedWithoutOptIn},
          {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.most_shared_in_block()},
          {cudaDevAttrMaxSharedMemoryPerMultiprocessor, device.shared_in_multiprocessor},
          {cudaDevAttrL2CacheSize, device.l2_bytes}};
}

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return Simulator::call([&](Simulator&) {
    if (!is_device(device)) return cudaErrorInvalidDevice;
    select_device(device);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceReset() {
  const std::scoped_lock lock(Simulator::instance().mutex);
  Simulator::instance().reset();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return Simulator::call([&](Simulator& simulator) {
    if (!is_device(device)) return cudaErrorInvalidDevice;
    const auto attributes = attributes_of(*simulator.device);
    if (!attributes.contains(attribute)) {
      throw Stop(Fault::unsupported, text("device attribute {}", static_cast<int>(attribute)));
    }
    *value = static_cast<int>(attributes.at(attribute));
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return Simulator::call([&](Simulator& simulator) {
    if (!is_device(index)) return cudaErrorInvalidDevice;
    const Device& device = *simulator.device;
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "%s", device.name);
    properties->major = device.capability / 10;
    properties->minor = device.capability % 10;
    properties->multiProcessorCount = static_cast<int>(device.multiprocessors);
    properties->warpSize = kWarpSize;
    properties->maxThreadsPerBlock = Device::kMostThreadsInBlock;
    properties->maxThreadsPerMultiProcessor = static_cast<int>(device.threads_in_multiprocessor);
    properties->sharedMemPerBlock = Device::kSharedWithoutOptIn;
    properties->sharedMemPerBlockOptin = device.most_shared_in_block();
    properties->sharedMemPerMultiprocessor = device.shared_in_multiprocessor;
    properties->l2CacheSize = static_cast<int>(device.l2_bytes);
    properties->totalGlobalMem = device.memory_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaPeekAtLastError() {
  Simulator::status();
  return Simulator::last_error;
}

cudaError_t cudaGetLastError() {
  Simulator::status();
  return std::exchange(Simulator::last_error, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorStreamCaptureUnsupported: return "not permitted while a stream is captured";
    case cudaErrorNotSupported: return "the simulator does not support this";
    default: return "the simulator reported a fault";
  }
}

}  // extern "C"
