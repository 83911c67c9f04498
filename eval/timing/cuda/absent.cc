// For a build without CUDA, in which nothing can have a Gpu to call this with.
#include "timing/timer.h"

namespace solkern::eval {

std::unique_ptr<Timer> make_cuda_timer(const cuda::Gpu&) { std::terminate(); }

}  // namespace solkern::eval
