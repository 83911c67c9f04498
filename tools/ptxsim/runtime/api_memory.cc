// The runtime's functions for memory.
#include <cstring>

#include "runtime/contexts.h"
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

cudaError_t allocate(Simulator& simulator, void** pointer, size_t size) {
  require_context();
  if (size > simulator.device->memory_bytes - simulator.memory.used())
    return cudaErrorMemoryAllocation;
  *pointer = std::bit_cast<void*>(size > 0 ? simulator.memory.allocate(size) : 0);
  return cudaSuccess;
}

cudaError_t release(Simulator& simulator, void* pointer) {
  require_context();
  if (pointer == nullptr || simulator.memory.release(address_of(pointer))) return cudaSuccess;
  throw Stop(Fault::out_of_bounds, "cudaFree of " + simulator.memory.describe(address_of(pointer)));
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return Simulator::call([&](Simulator& simulator) {
    const cudaError_t status = simulator.streams.require_unsafe_call_allowed();
    return status != cudaSuccess ? status : allocate(simulator, pointer, size);
  });
}

cudaError_t cudaFree(void* pointer) {
  return Simulator::call([&](Simulator& simulator) {
    const cudaError_t status = simulator.streams.require_unsafe_call_allowed();
    return status != cudaSuccess ? status : release(simulator, pointer);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Simulator::call([&](Simulator& simulator) {
    *total = simulator.device->memory_bytes;
    *free = *total - simulator.memory.used();
    return cudaSuccess;
  });
}

// Pools keep nothing, so each allocation from one is fresh.
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  *pool = reinterpret_cast<cudaMemPool_t>(&Simulator::instance().memory);
  require_context();
  return Simulator::call(
      [](Simulator& simulator) { return simulator.streams.require_unsafe_call_allowed(); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return Simulator::status();
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return Simulator::status(); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) {
  require_context();
  return Simulator::status();
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t,
                                    cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    const cudaError_t status = allocate(simulator, pointer, size);
    if (status != cudaSuccess || !simulator.streams.is_capturing(stream)) return status;
    return simulator.streams.enqueue(stream, [&simulator, memory = *pointer, size] {
      std::memset(device_bytes(simulator, memory, size, "a graph's memory"), kPoison, size);
    });
  });
}

// A graph's memory lasts until the device is reset.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.streams.is_capturing(stream) ? cudaSuccess : release(simulator, pointer);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.streams.enqueue(stream, [=, &simulator] {
      if (count == 0) return;
      std::memmove(side_of_copy(simulator, to, count, kind, cudaMemcpyHostToDevice),
                   side_of_copy(simulator, from, count, kind, cudaMemcpyDeviceToHost), count);
    });
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  for (size_t row = 0; row < height && status == cudaSuccess; ++row) {
    status =
        cudaMemcpyAsync(static_cast<char*>(to) + row * to_pitch,
                        static_cast<const char*>(from) + row * from_pitch, width, kind, stream);
  }
  return status;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t count, cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.streams.enqueue(stream, [=, &simulator] {
      if (count > 0) std::memset(device_bytes(simulator, to, count, "a memset"), value, count);
    });
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, count, kind, nullptr);
}

cudaError_t cudaMemset(void* to, int value, size_t count) {
  return cudaMemsetAsync(to, value, count, nullptr);
}

}  // extern "C"
