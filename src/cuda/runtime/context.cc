#include "core/context_state.h"
#include "cuda/runtime/gpu.h"

namespace solkern {

Context Context::cuda(int device, void* stream) { return cuda(device, stream, {}); }

Context Context::cuda(int device, void* stream, const CudaOptions& /*options*/) {
  const std::shared_ptr<cuda::Gpu> gpu = cuda::open_gpu(device, stream);
  return Context(std::make_unique<State>(State{.device = {DeviceKind::cuda, device},
                                               .instruction_set = gpu->device.architecture,
                                               .gpu = gpu}));
}

void Context::set_stream(void* stream) {
  if (state_->gpu) state_->gpu->stream = stream;
}

void Context::release_workspace() {
  state_->workspace = Buffer();
  if (state_->gpu) cuda::trim_pool(*state_->gpu);
}

}  // namespace solkern
