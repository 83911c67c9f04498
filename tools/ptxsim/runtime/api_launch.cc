// The runtime's functions for kernels, and those that nvcc's generated code calls.
#include <span>

#include "runtime/simulator.h"

using namespace ptxsim;

namespace {

// What <<<...>>> holds while the kernel's arguments are evaluated.
thread_local std::vector<Configuration> configurations;

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(&Simulator::instance().binaries.emplace_back(Binary{wrapper}));
}

void __cudaRegisterFunction(void** binary, const char* host_function, char* /*device_function*/,
                            const char* symbol, int, uint3*, uint3*, dim3*, dim3*, int*) {
  Simulator::instance().functions.emplace(host_function,
                                          Function{reinterpret_cast<Binary*>(binary), symbol});
}

// Variables are found through the PTX that names them.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  *shared_bytes = last.shared_bytes;
  *stream = last.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* host_function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(host_function));
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.launch(function, {grid, block, shared_bytes, stream}, arguments);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* function,
                                void** arguments) {
  return Simulator::call([&](Simulator& simulator) {
    Configuration configuration{given->gridDim, given->blockDim, given->dynamicSmemBytes,
                                given->stream};
    for (const cudaLaunchAttribute& attribute : std::span(given->attrs, given->numAttrs)) {
      const cudaLaunchAttributeValue& value = attribute.val;
      if (attribute.id == cudaLaunchAttributeClusterDimension) {
        configuration.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      } else if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
        configuration.may_start_early = value.programmaticStreamSerializationAllowed != 0;
      } else if (attribute.id !=
                 cudaLaunchAttributePreferredClusterDimension) {  // That is only a wish.
        throw Stop(Fault::unsupported, text("launch attribute {}", static_cast<int>(attribute.id)));
      }
    }
    return simulator.launch(function, configuration, arguments);
  });
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncSetAttribute(const void* host_function, cudaFuncAttribute attribute,
                                 int value) {
  return Simulator::call([&](Simulator& simulator) {
    Function& function = simulator.load(host_function);
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout ||
        attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
      return cudaSuccess;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorNotSupported;
    if (value < 0 ||
        value + function.kernel->static_shared_bytes > simulator.device->most_shared_in_block()) {
      return cudaErrorInvalidValue;
    }
    function.most_dynamic_shared = value;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* host_function) {
  return Simulator::call([&](Simulator& simulator) {
    const Function& function = simulator.load(host_function);
    const Kernel& kernel = *function.kernel;
    *attributes = {};
    attributes->sharedSizeBytes = kernel.static_shared_bytes;
    attributes->localSizeBytes = kernel.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(most_threads(kernel));
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(function.dynamic_shared_limit());
    attributes->ptxVersion = kernel.module->capability;
    attributes->binaryVersion = simulator.device->capability;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* host_function,
                                           const cudaLaunchConfig_t* given) {
  return Simulator::call([&](Simulator& simulator) {
    int64_t size = 1;
    for (const cudaLaunchAttribute& attribute : std::span(given->attrs, given->numAttrs)) {
      const auto& shape = attribute.val.clusterDim;
      if (attribute.id == cudaLaunchAttributeClusterDimension)
        size = volume({shape.x, shape.y, shape.z});
    }
    const Function& function = simulator.load(host_function);
    const auto dynamic = static_cast<int64_t>(given->dynamicSmemBytes);
    if (!simulator.device->has_clusters()) return cudaErrorNotSupported;
    if (dynamic > function.dynamic_shared_limit()) return cudaErrorInvalidValue;
    const int64_t threads = volume({given->blockDim.x, given->blockDim.y, given->blockDim.z});
    *clusters = static_cast<int>(simulator.device->resident_clusters(
        threads, function.kernel->static_shared_bytes + dynamic, size));
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* host_function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return Simulator::call([&](Simulator& simulator) {
    if (threads < 1) return cudaErrorInvalidValue;
    const int64_t shared = simulator.load(host_function).kernel->static_shared_bytes +
                           static_cast<int64_t>(shared_bytes);
    *blocks = static_cast<int>(simulator.device->resident_blocks(threads, shared));
    return cudaSuccess;
  });
}

}  // extern "C"
