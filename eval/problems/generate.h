// The tensors of one case, and the memory that they and the call take.
#pragma once

#include "problems/placement.h"
#include "problems/problem.h"

namespace solkern::eval {

size_t workspace_size(const Context& context, const Problem& problem, const Sizes& sizes);

// Throws unless the sizes are valid and a trial of them fits in memory. It is quick.
void require_feasible(const Context& context, const Problem& problem, const Case& which);

// Allocates every input and output, and fills the inputs from the seed.
Tensors generate(const Problem& problem, const Sizes& sizes, uint64_t seed);

// The same for a case, which may name a hard input.
Tensors generate_case(const Problem& problem, const Case& which, uint64_t seed);

// Gives every floating-point input tensor other values, of the same distribution.
Rotations draw_rotations(const Problem& problem, const Tensors& tensors, Random& random);

// Outputs start as NaN, so that an unwritten element shows, or as the state that they update.
BoundCall bind_to_fresh_outputs(const Problem& problem, Placement& placement);

}  // namespace solkern::eval
