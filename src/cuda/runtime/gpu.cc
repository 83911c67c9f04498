#include "cuda/runtime/gpu.h"

#include <cstdlib>

#include "core/fail.h"
#include "cuda/runtime/api.h"
#include "cuda/runtime/copy_kernel.h"

namespace solkern::cuda {
namespace {

constexpr int kLeastCapability = 80;

void require_driver(int index) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  if (driver == 0) fail_system("cannot use cuda:{}: no NVIDIA driver is installed", index);
  if (driver / 1000 < CUDART_VERSION / 1000) {
    fail_system("cannot use cuda:{}: this build needs a driver for CUDA {}, got one for {}.{}",
                index, CUDART_VERSION / 1000, driver / 1000, driver % 1000 / 10);
  }
}

int code_capability(int index) {
  const DeviceGuard guard(index);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(copy_kernel().function)),
        "load the kernels");
  return attributes.ptxVersion;
}

DeviceInfo find_device(int index) {
  require_driver(index);
  int count = 0;
  check(cudaGetDeviceCount(&count), format_text("use cuda:{}", index).c_str());
  if (index < 0 || index >= count) {
    fail_system("cannot use cuda:{}: the devices are cuda:0 to cuda:{}", index, count - 1);
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "ask for the device's properties");
  const int capability = 10 * properties.major + properties.minor;
  if (capability < kLeastCapability) {
    fail_system("cannot use cuda:{}: its compute capability must be 8.0 or later, got {}.{}", index,
                properties.major, properties.minor);
  }
  return {.index = index,
          .name = properties.name,
          .architecture = format_text("sm_{}", capability),
          .code_capability = code_capability(index),
          .multiprocessors = properties.multiProcessorCount,
          .shared_in_block = static_cast<int64_t>(properties.sharedMemPerBlockOptin),
          .shared_in_multiprocessor = static_cast<int64_t>(properties.sharedMemPerMultiprocessor),
          .l2_bytes = properties.l2CacheSize};
}

// Unlike the device's own pool, it keeps its memory when the stream is synchronised.
std::shared_ptr<void> make_pool(int index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, index};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  std::shared_ptr<void> owner(pool, cudaMemPoolDestroy);
  uint64_t keep_everything = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything),
        "set up a memory pool");
  return owner;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  static_cast<void>(
      cudaGetLastError());  // It is reported here, so the caller's code must not see it.
  fail_system("cannot {}: {}", action, cudaGetErrorString(status));
}

DeviceGuard::DeviceGuard(int index) : index_(index) {
  check(cudaGetDevice(&earlier_), "ask for the current device");
  if (earlier_ != index_) check(cudaSetDevice(index_), "select the device");
}

// A destructor cannot report a failure. The runtime keeps it for the next call.
DeviceGuard::~DeviceGuard() {
  if (earlier_ != index_) static_cast<void>(cudaSetDevice(earlier_));
}

std::shared_ptr<Gpu> open_gpu(int index, void* stream) {
  DeviceInfo device = find_device(index);
  const DeviceGuard guard(index);
  auto gpu = std::make_shared<Gpu>(Gpu{std::move(device), stream, make_pool(index)});
  if (const char* settings = std::getenv("SOLKERN_CUDA_CONFIG")) gpu->tuning.force(settings);
  return gpu;
}

void trim_pool(const Gpu& gpu) {
  const DeviceGuard guard(gpu.device.index);
  check(cudaStreamSynchronize(stream_of(gpu)), "wait for the stream");
  check(cudaMemPoolTrimTo(static_cast<cudaMemPool_t>(gpu.pool.get()), 0), "release the workspace");
}

DeviceMemory allocate(const DeviceInfo& device, size_t bytes) {
  const DeviceGuard guard(device.index);
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes),
        format_text("allocate {} bytes on cuda:{}", bytes, device.index).c_str());
  return {static_cast<std::byte*>(memory), cudaFree};
}

}  // namespace solkern::cuda
