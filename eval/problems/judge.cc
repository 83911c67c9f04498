#include "problems/judge.h"

#include <limits>

#include "core/arithmetic.h"
#include "problems/error_map.h"

namespace solkern::eval {
namespace {

std::vector<Coordinate> coordinates_of(const Problem& problem, const TensorSpec& output,
                                       const Extents& shape) {
  std::vector<Coordinate> coordinates;
  for (int axis = 0; axis < std::ssize(output.shape); ++axis) {
    const std::string name(output.shape[axis].name);
    coordinates.push_back({name, axis, shape[axis]});
    if (name != "seq_len" || problem.chunk_size == 0 || shape[axis] <= problem.chunk_size) continue;
    coordinates.push_back(
        {"chunk", axis, ceil_div(shape[axis], problem.chunk_size), problem.chunk_size});
    coordinates.push_back({"token in its chunk", axis, problem.chunk_size});
  }
  return coordinates;
}

Tolerance tolerance_for_hard_inputs(const Problem& problem) {
  constexpr double kAtPrecisionHigh = 2e-3;
  return {.atol = std::numeric_limits<float>::max(),
          .rtol = 0,
          .l2 = problem.operands == Operands::tf32 ? kAtPrecisionHigh : problem.tolerance.l2,
          .has_nan = true};
}

}  // namespace

Comparison judge(const Problem& problem, const Case& which, const TensorSpec& output,
                 const Tensor& actual, const Expected& expected) {
  constexpr double kSliceFactor = 3;
  const bool is_hard = !which.hard_input.empty();
  const Tolerance tolerance = is_hard ? tolerance_for_hard_inputs(problem) : problem.tolerance;
  Comparison result = compare(actual, expected, tolerance);
  if (result.passed() && !is_hard) return result;
  const ErrorMap errors(actual, expected, tolerance,
                        coordinates_of(problem, output, actual.shape()));
  if (result.passed()) result.failure = errors.slice_above(kSliceFactor * tolerance.l2);
  if (result.passed()) return result;
  result.worst = errors.worst();
  result.error_places = errors.places();
  return result;
}

}  // namespace solkern::eval
