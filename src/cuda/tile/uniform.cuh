#pragma once

#include "cuda/tile/warp.cuh"

namespace solkern::cuda {

// warp_index(), in a form that tells the compiler that all lanes agree on it. Branches on it then
// need no code for divergence, and what follows from it can stay in uniform registers.
SOLKERN_DEVICE int uniform_warp_index() { return __shfl_sync(kAllLanes, warp_index(), 0); }

}  // namespace solkern::cuda
