#pragma once

#include "cuda/runtime/launch_plan.h"

namespace solkern::cuda {

// The last launch of a call with cu_seqlens. It zeroes the output of the tokens after the last
// sequence. If a boundary is bad, it makes the whole output NaN, since sequences may then have
// overwritten each other. `output` is [1, tokens, rows, columns].
void finish_packed_output(const LaunchPlan& plan, const Tensor& cu_seqlens, const Tensor& output);

}  // namespace solkern::cuda
