// The benchmark's side of a GPU. Either the files in cuda/ define these, or cuda_absent.cc does.
#pragma once

#include "bench/placement.h"
#include "bench/timer.h"
#include "core/context_state.h"
#include "cuda/gpu.h"

namespace solkern::bench {

// Null for a CPU context.
inline cuda::Gpu* gpu_of(const Context& context) { return context.state().gpu.get(); }

// The PTX simulator names itself as the card. What it takes is no GPU's time.
inline bool is_simulated(const Context& context) {
  return gpu_of(context) != nullptr && gpu_of(context)->card.name.starts_with("ptxsim");
}

std::unique_ptr<Placement> place_on_cuda(const cuda::Gpu& gpu, Tensors& tensors);
std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu& gpu);
size_t free_cuda_memory(const cuda::Gpu& gpu);

}  // namespace solkern::bench
