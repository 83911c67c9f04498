#pragma once

#include <exception>

#include "core/call.h"

namespace solkern {

// Runs an op on the GPU, or only measures it, and returns the workspace's size. Each op specialises
// this for its parameters, in its cuda/plan.cc.
template <class Params>
size_t run_on_cuda(const Call& call, const Params& params);

#ifdef SOLKERN_WITHOUT_CUDA
template <class Params>
size_t run_on_cuda(const Call& /*call*/, const Params& /*params*/) {
  std::terminate();  // Context::cuda throws in such a build, so no call is on a GPU.
}
#endif

}  // namespace solkern
