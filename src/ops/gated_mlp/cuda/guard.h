#pragma once

#include "cuda/gemm/feed_forward_guard.h"

namespace solkern::cuda {

Kernel<FeedForwardGuard> mlp_guard_kernel();

}  // namespace solkern::cuda
