#include <cstdlib>

#include "core/context_state.h"
#include "cuda/runtime/gpu.h"
#include "cuda/runtime/tuning_table.h"

namespace solkern {
namespace {

void use_tuning_table(cuda::Gpu& gpu, std::string path) {
#ifndef SOLKERN_EXPORTED  // A solution is timed with the table that it was exported with.
  const char* from_environment = std::getenv("SOLKERN_TUNING_TABLE");
  if (path.empty() && from_environment != nullptr) path = from_environment;
#endif
  if (!path.empty()) return gpu.tuning.use_table(cuda::TuningTable::read(path), gpu.device.name);
  for (const std::string_view text : cuda::built_in_tables()) {
    const auto table = cuda::TuningTable::parse(text, "built in");
    if (table.device == gpu.device.name) gpu.tuning.use_table(table, gpu.device.name);
  }
}

}  // namespace

Context Context::cuda(int device, void* stream) { return cuda(device, stream, {}); }

Context Context::cuda(int device, void* stream, const CudaOptions& options) {
  const std::shared_ptr<cuda::Gpu> gpu = cuda::open_gpu(device, stream);
  use_tuning_table(*gpu, options.tuning_table);
  if (const char* settings = std::getenv("SOLKERN_CUDA_CONFIG")) gpu->tuning.force(settings);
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
