// The pass rule.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/array.h"
#include "solkern/tensor.h"

namespace solkern::eval {

struct Tolerance {
  double atol;
  double rtol;
  double l2;  // The bound on ‖x − ref‖₂ / ‖ref‖₂.
};

// Some or all of an output's rows, which run along its last axis.
struct Expected {
  static Expected whole(reference::Array values);

  std::vector<int64_t> rows;
  reference::Array values;
};

struct Comparison {
  std::string failure;          // Empty if it passed.
  double within_tolerance = 0;  // The share of the elements.
  double l2_error = 0;
  int64_t compared_rows = 0;
  int64_t rows = 0;

  bool passed() const { return failure.empty(); }
};

// Passes if 99% of the elements have |x − ref| ≤ atol + rtol·|ref| and the L2 error is within its
// bound. NaN or infinity fails, except −inf in both, and fails in rows that are not compared too.
Comparison compare(const Tensor& actual, const Expected& expected, const Tolerance& tolerance);

}  // namespace solkern::eval
