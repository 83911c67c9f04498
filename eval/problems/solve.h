#pragma once

#include "problems/problem.h"

namespace solkern::eval {

struct OutputShape {
  std::string name;
  DType dtype;
  Extents shape;
};

// Checks a user's inputs against each other, and gives the outputs that they call for.
std::vector<OutputShape> output_shapes(const Context& context, const Problem& problem,
                                       const Views& inputs);

// Runs a problem on a user's inputs, whose shapes give its sizes, and returns the outputs.
Tensors solve(Context& context, const Problem& problem, Tensors inputs);

}  // namespace solkern::eval
