// The simulator's lower bound on the time that a call would take on the real GPU.
#pragma once

#include <optional>

#include "core/function_ref.h"
#include "problems/problem.h"
#include "ptxsim_bound.h"

namespace solkern::eval {

// Makes the call. There is a bound only if the context's GPU is simulated.
std::optional<ptxsim::Bound> call_with_bound(const Context& context, FunctionRef<void()> call);

// For a simulated GPU. Only about `sampled_blocks` of each launch run, so the outputs are wrong.
ptxsim::Bound estimate_bound(Context& context, const Problem& problem, const Case& which,
                             uint64_t seed, int64_t sampled_blocks);

// Whether any block was left out.
bool is_estimate(const ptxsim::Bound& bound);

}  // namespace solkern::eval
