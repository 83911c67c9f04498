// For a build without CUDA, in which nothing can have a Gpu to call these with.
#include "bench/cuda.h"

namespace solkern::bench {

std::unique_ptr<Placement> place_on_cuda(const cuda::Gpu&, Tensors&) { std::terminate(); }
std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu&) { std::terminate(); }
size_t free_cuda_memory(const cuda::Gpu&) { std::terminate(); }

}  // namespace solkern::bench
