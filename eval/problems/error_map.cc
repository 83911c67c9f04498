#include "problems/error_map.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "core/views.h"

namespace solkern::eval {

ErrorMap::ErrorMap(const Tensor& actual, const Expected& expected, const Tolerance& tolerance,
                   std::vector<Coordinate> coordinates)
    : coordinates_(std::move(coordinates)), last_axis_(actual.rank() - 1) {
  for (const Coordinate& coordinate : coordinates_) slices_.emplace_back(coordinate.size);
  std::vector<int64_t> index(actual.rank());
  for (int64_t row = 0, next = 0; row < row_count(actual); ++row) {
    for (int64_t axis = last_axis_ - 1, rest = row; axis >= 0; rest /= actual.shape()[axis--])
      index[axis] = rest % actual.shape()[axis];
    const bool is_compared = next < expected.values.rows() && expected.rows[next] == row;
    const reference::Array values = reference::read_rows(actual, {&row, 1});
    for (index.back() = 0; index.back() < values.columns(); ++index.back()) {
      const double x = values[0][index.back()];
      if (is_compared) {
        const double ref = expected.values[next][index.back()];
        add(index, x, ref, tolerance.excess(x, ref));
      } else if (!std::isfinite(x)) {
        add(index, x, NAN, HUGE_VAL);
      }
    }
    next += is_compared ? 1 : 0;
  }
}

void ErrorMap::add(const std::vector<int64_t>& index, double x, double ref, double excess) {
  if (excess > worst_excess_) {
    worst_ = {index, x, ref};
    worst_excess_ = excess;
  }
  has_not_finite_ = has_not_finite_ || std::isinf(excess);
  for (size_t i = 0; i < coordinates_.size(); ++i) {
    const Coordinate& along = coordinates_[i];
    Slice& slice = slices_[i][index[along.axis] / along.divisor % along.size];
    slice.is_compared = true;
    if (std::isfinite(x) && std::isfinite(ref)) {
      slice.squared_error += (x - ref) * (x - ref);
      slice.squared_norm += ref * ref;
    } else if (std::isinf(excess)) {
      ++slice.not_finite;
    }
  }
}

// The slices whose errors are near the worst slice's, if the others have next to none.
std::string ErrorMap::place_along(size_t coordinate) const {
  constexpr double kNearTheWorst = 0.02;
  constexpr size_t kMostRanges = 4;
  const std::vector<Slice>& slices = slices_[coordinate];
  const auto error = [&](const Slice& slice) {
    if (has_not_finite_) return slice.not_finite;
    return slice.squared_error > 0 ? slice.squared_error / std::max(slice.squared_norm, 1e-300) : 0;
  };
  double largest = 0;
  for (const Slice& slice : slices) largest = std::max(largest, error(slice));

  std::vector<std::pair<int64_t, int64_t>> ranges;
  bool follows_wrong = false;
  bool has_right = false;
  for (int64_t i = 0; i < std::ssize(slices); ++i) {
    if (!slices[i].is_compared) continue;
    const bool is_wrong = error(slices[i]) > kNearTheWorst * largest;
    if (is_wrong && !follows_wrong) ranges.emplace_back(i, i);
    if (is_wrong) ranges.back().second = i;
    follows_wrong = is_wrong;
    has_right = has_right || !is_wrong;
  }
  if (!has_right || ranges.empty() || ranges.size() > kMostRanges) return {};
  std::vector<std::string> texts;
  texts.reserve(ranges.size());
  for (const auto& [first, last] : ranges)
    texts.push_back(first == last ? std::to_string(first) : format_text("{} to {}", first, last));
  return format_text("{} {} of {}", coordinates_[coordinate].name, join(texts), slices.size());
}

std::vector<std::string> ErrorMap::places() const {
  std::vector<std::string> found;
  for (size_t i = 0; i < coordinates_.size(); ++i) {
    if (std::string place = place_along(i); !place.empty()) found.push_back(std::move(place));
  }
  return found;
}

std::string ErrorMap::slice_above(double bound) const {
  std::string description;
  double largest = bound;
  for (size_t i = 0; i < coordinates_.size(); ++i) {
    if (coordinates_[i].axis == last_axis_) continue;
    for (size_t at = 0; at < slices_[i].size(); ++at) {
      const Slice& slice = slices_[i][at];
      if (slice.squared_error <= largest * largest * slice.squared_norm) continue;
      largest = std::sqrt(slice.squared_error / slice.squared_norm);
      description = format_text("the L2 error at {} {} is {:.1e}, above {:.1e}",
                                coordinates_[i].name, at, largest, bound);
    }
  }
  return description;
}

}  // namespace solkern::eval
