#include "cuda/runtime/gpu.h"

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

int code_capability(int index, int capability) {
  const DeviceGuard guard(index);
  cudaFuncAttributes attributes{};
  const cudaError_t status =
      cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(copy_kernel().function));
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    static_cast<void>(cudaGetLastError());
    fail_system(
        "cannot use cuda:{0}: this build of solkern has no kernels for sm_{1}; build it again "
        "with SOLKERN_GPUS={1} in the environment",
        index, capability);
  }
  check(status, "load the kernels");
  return attributes.ptxVersion;
}

DeviceInfo find_device(int index) {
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
          .code_capability = code_capability(index, capability),
          .multiprocessors = properties.multiProcessorCount,
          .shared_in_block = static_cast<int64_t>(properties.sharedMemPerBlockOptin),
          .shared_in_multiprocessor = static_cast<int64_t>(properties.sharedMemPerMultiprocessor),
          .l2_bytes = properties.l2CacheSize};
}

// A deleter that frees on the memory's own device, from any thread and during any graph capture.
template <class Handle>
auto deleter_on(int index, cudaError_t (*free)(Handle)) {
  return [=](Handle handle) {
    try {
      const OutsideCapture outside;
      const DeviceGuard guard(index);
      check(free(handle), "free memory");
    } catch (const Error&) {
      // The driver is shutting down or the device has failed, and either frees the memory.
    }
  };
}

// Unlike the device's own pool, it keeps its memory when the stream is synchronised.
std::shared_ptr<void> make_pool(int index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, index};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  std::shared_ptr<void> owner(pool, deleter_on(index, cudaMemPoolDestroy));
  uint64_t keep_everything = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything),
        "set up a memory pool");
  return owner;
}

}  // namespace

std::shared_ptr<Gpu> open_gpu(int index, void* stream) {
  require_driver(index);
  const OutsideCapture outside;
  DeviceInfo device = find_device(index);
  const DeviceGuard guard(index);
  return std::make_shared<Gpu>(Gpu{std::move(device), stream, make_pool(index)});
}

bool is_being_captured(const Gpu& gpu) {
  const DeviceGuard guard(gpu.device.index);
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream_of(gpu), &status), "ask whether the stream is captured");
  return status != cudaStreamCaptureStatusNone;
}

void trim_pool(const Gpu& gpu) {
  const DeviceGuard guard(gpu.device.index);
  check(cudaStreamSynchronize(stream_of(gpu)), "wait for the stream");
  check(cudaMemPoolTrimTo(static_cast<cudaMemPool_t>(gpu.pool.get()), 0), "release the workspace");
}

DeviceMemory allocate(const DeviceInfo& device, size_t bytes) {
  const OutsideCapture outside;
  const DeviceGuard guard(device.index);
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes),
        format_text("allocate {} bytes on cuda:{}", bytes, device.index).c_str());
  return {static_cast<std::byte*>(memory), deleter_on(device.index, cudaFree)};
}

}  // namespace solkern::cuda
