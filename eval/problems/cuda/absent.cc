// For a build without CUDA, in which nothing can have a Gpu to call these with.
#include "problems/gpu.h"

namespace solkern::eval {

std::unique_ptr<Placement> place_on_cuda(const cuda::Gpu&, Tensors&) { std::terminate(); }
size_t free_cuda_memory(const cuda::Gpu&) { std::terminate(); }

}  // namespace solkern::eval
