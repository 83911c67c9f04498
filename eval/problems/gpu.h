// The evaluation's view of a context's GPU. The files in cuda/ define the functions.
#pragma once

#include "core/context_state.h"
#include "cuda/runtime/gpu.h"
#include "problems/placement.h"

namespace solkern::eval {

// Null for a CPU context.
inline cuda::Gpu* gpu_of(const Context& context) { return context.state().gpu.get(); }

// The PTX simulator is known by its device's name. Its times say nothing of a GPU's.
inline bool is_simulated(const cuda::Gpu& gpu) { return gpu.device.name.starts_with("ptxsim"); }
inline bool is_simulated(const Context& context) {
  return gpu_of(context) != nullptr && is_simulated(*gpu_of(context));
}

std::unique_ptr<Placement> place_on_cuda(const cuda::Gpu& gpu, Tensors& tensors);
size_t free_cuda_memory(const cuda::Gpu& gpu);

}  // namespace solkern::eval
