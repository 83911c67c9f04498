// The pass rule.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reference/array.h"
#include "solkern/tensor.h"

namespace solkern::eval {

struct Tolerance {
  // |x − ref| over what the element may have. It is 0 or infinite unless both are finite.
  double excess(double x, double ref) const;

  double atol;
  double rtol;
  double l2;             // The bound on ‖x − ref‖₂ / ‖ref‖₂.
  bool has_nan = false;  // The inputs do, so it must show wherever the reference has it.
};

// Some or all of an output's rows, which run along its last axis.
struct Expected {
  static Expected whole(reference::Array values);

  std::vector<int64_t> rows;
  reference::Array values;
};

struct WorstElement {
  std::vector<int64_t> index;
  double value;
  double expected;
};

struct Comparison {
  std::string failure;          // Empty if it passed.
  double within_tolerance = 0;  // The share of the elements.
  double l2_error = 0;
  int64_t compared_rows = 0;
  int64_t rows = 0;
  // judge() finds these for a failure. A place is such as "heads 3 to 5 of 16".
  std::optional<WorstElement> worst{};
  std::vector<std::string> error_places{};

  bool passed() const { return failure.empty(); }
};

// Passes if 99% of the elements have |x − ref| ≤ atol + rtol·|ref| and the L2 error is within its
// bound. NaN or infinity fails, except −inf in both, and fails in rows that are not compared too.
Comparison compare(const Tensor& actual, const Expected& expected, const Tolerance& tolerance);

}  // namespace solkern::eval
