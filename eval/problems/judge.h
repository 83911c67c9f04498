#pragma once

#include "problems/problem.h"

namespace solkern::eval {

// Compares one of a case's outputs by the rule for that case, and says where a failure's errors
// are.
//
// The usual inputs have the problem's pass rule. Its tolerances for elements suit only their
// distributions, so a hard input has a bound on the L2 error alone. A whole tensor's error would
// hide a wrong small row or head, so each slice along each axis may have only three times that
// bound.
Comparison judge(const Problem& problem, const Case& which, const TensorSpec& output,
                 const Tensor& actual, const Expected& expected);

}  // namespace solkern::eval
