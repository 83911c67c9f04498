#pragma once

#include "cuda/gemm/feed_forward_guard.h"

namespace solkern::cuda {

// The layer is the guard's `down`, and it has no gate or up.
Kernel<FeedForwardGuard> linear_guard_kernel();

}  // namespace solkern::cuda
