#include "core/context_state.h"
#include "cuda/gpu.h"

namespace solkern {

Context Context::cuda(int device, void* stream) {
  const std::shared_ptr<cuda::Gpu> gpu = cuda::open_gpu(device, stream);
  return Context(std::make_unique<State>(State{.device = {DeviceKind::cuda, device},
                                               .instruction_set = gpu->card.architecture,
                                               .gpu = gpu}));
}

void Context::set_stream(void* stream) {
  if (state_->gpu) state_->gpu->stream = stream;
}

}  // namespace solkern
