// The runtime's functions for memory.
#include <cstring>

#include "runtime/simulator.h"

using namespace ptxsim;

namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

std::byte* device_bytes(Simulator& simulator, const void* pointer, size_t count, const char* role) {
  std::byte* bytes = simulator.memory.find(address_of(pointer), count);
  if (bytes != nullptr) return bytes;
  throw Stop(Fault::out_of_bounds, text("{} of {} bytes at {}", role, count,
                                        simulator.memory.describe(address_of(pointer))));
}

// One side of a copy. Unlike the driver, it holds the caller to the direction that was named.
void* side_of_copy(Simulator& simulator, const void* pointer, size_t count, cudaMemcpyKind kind,
                   cudaMemcpyKind from_or_to_host) {
  const bool is_on_device = simulator.memory.is_device_address(address_of(pointer));
  const bool should_be = kind == cudaMemcpyDefault
                             ? is_on_device
                             : kind == cudaMemcpyDeviceToDevice || kind == from_or_to_host;
  if (should_be) return device_bytes(simulator, pointer, count, "a copy");
  if (is_on_device) throw Stop(Fault::host_access, "a copy names device memory as the host's");
  return const_cast<void*>(pointer);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return Simulator::call([&](Simulator& simulator) {
    if (size > simulator.device->memory_bytes - simulator.memory.used())
      return cudaErrorMemoryAllocation;
    *pointer = std::bit_cast<void*>(size > 0 ? simulator.memory.allocate(size) : 0);
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* pointer) {
  return Simulator::call([&](Simulator& simulator) {
    if (pointer == nullptr || simulator.memory.release(address_of(pointer))) return cudaSuccess;
    throw Stop(Fault::out_of_bounds,
               "cudaFree of " + simulator.memory.describe(address_of(pointer)));
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return Simulator::call([&](Simulator& simulator) {
    if (count == 0) return cudaSuccess;
    std::memmove(side_of_copy(simulator, to, count, kind, cudaMemcpyHostToDevice),
                 side_of_copy(simulator, from, count, kind, cudaMemcpyDeviceToHost), count);
    return cudaSuccess;
  });
}

cudaError_t cudaMemset(void* to, int value, size_t count) {
  return Simulator::call([&](Simulator& simulator) {
    if (count > 0) std::memset(device_bytes(simulator, to, count, "a memset"), value, count);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                            cudaStream_t) {
  return cudaMemcpy(to, from, count, kind);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t count, cudaStream_t) {
  return cudaMemset(to, value, count);
}

}  // extern "C"
