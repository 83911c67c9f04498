#pragma once

#include "bench/problem.h"

namespace solkern::bench {

// Runs a problem on a user's inputs, whose shapes give its sizes, and returns the outputs.
Tensors solve(Context& context, const Problem& problem, Tensors inputs);

}  // namespace solkern::bench
