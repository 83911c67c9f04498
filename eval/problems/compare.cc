#include "problems/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.h"
#include "core/views.h"

namespace solkern::eval {
namespace {

constexpr double kLeastWithinTolerance = 0.99;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Tally {
 public:
  explicit Tally(const Tolerance& tolerance) : tolerance_(tolerance) {}

  void add(double x, double ref) {
    ++elements_;
    within_ += tolerance_.excess(x, ref) <= 1 ? 1 : 0;
    if (!std::isfinite(x) || !std::isfinite(ref)) {
      if (tolerance_.excess(x, ref) > 1) ++(std::isfinite(x) ? wrongly_finite_ : not_finite_);
    } else {
      squared_error_ += (x - ref) * (x - ref);
      squared_norm_ += ref * ref;
    }
  }

  void add_uncompared(double x) { not_finite_ += std::isfinite(x) ? 0 : 1; }

  void add(const Tally& other) {
    elements_ += other.elements_;
    within_ += other.within_;
    not_finite_ += other.not_finite_;
    wrongly_finite_ += other.wrongly_finite_;
    squared_error_ += other.squared_error_;
    squared_norm_ += other.squared_norm_;
  }

  void judge(Comparison& result) const {
    result.within_tolerance = elements_ > 0 ? within_ / elements_ : 1;
    result.l2_error = squared_error_ > 0 ? std::sqrt(squared_error_ / squared_norm_) : 0;
    if (not_finite_ > 0) {
      result.failure = format_text("{} elements are NaN or infinite", not_finite_);
    } else if (wrongly_finite_ > 0) {
      result.failure = format_text("{} elements are finite where the reference is NaN or infinite",
                                   wrongly_finite_);
    } else if (result.within_tolerance < kLeastWithinTolerance) {
      result.failure = format_text("only {:.2f}% of the elements are within tolerance",
                                   100 * result.within_tolerance);
    } else if (!(result.l2_error <= tolerance_.l2)) {
      result.failure =
          format_text("the L2 error {:.1e} is above {:.1e}", result.l2_error, tolerance_.l2);
    }
  }

 private:
  Tolerance tolerance_;
  double elements_ = 0;
  double within_ = 0;
  int64_t not_finite_ = 0;
  int64_t wrongly_finite_ = 0;
  double squared_error_ = 0;
  double squared_norm_ = 0;
};

Tally tally_rows(const Tensor& actual, const Expected& expected, const Tolerance& tolerance,
                 int64_t first, int64_t end) {
  Tally tally(tolerance);
  int64_t next =
      std::lower_bound(expected.rows.begin(), expected.rows.end(), first) - expected.rows.begin();
  for (int64_t row = first; row < end; ++row) {
    const reference::Array x = reference::read_rows(actual, {&row, 1});
    if (next < expected.values.rows() && expected.rows[next] == row) {
      const reference::ConstRow ref = expected.values[next++];
      for (int64_t i = 0; i < x.columns(); ++i) tally.add(x[0][i], ref[i]);
    } else {
      for (const double value : x.values()) tally.add_uncompared(value);
    }
  }
  return tally;
}

}  // namespace

double Tolerance::excess(double x, double ref) const {
  if (std::isfinite(x) && std::isfinite(ref))
    return x == ref ? 0 : std::abs(x - ref) / (atol + rtol * std::abs(ref));
  const bool shows_nan = has_nan && std::isnan(ref) && !std::isfinite(x);
  return shows_nan || (x == -kInfinity && ref == -kInfinity) ? 0 : kInfinity;
}

Expected Expected::whole(reference::Array values) {
  return {reference::consecutive(0, values.rows()), std::move(values)};
}

Comparison compare(const Tensor& actual, const Expected& expected, const Tolerance& tolerance) {
  Comparison result{
      .failure = {}, .compared_rows = expected.values.rows(), .rows = row_count(actual)};
  if (result.compared_rows > 0 &&
      (expected.values.columns() != last_size(actual) || expected.rows.back() >= result.rows)) {
    result.failure = "its shape is not the reference's";
    return result;
  }
  // The parts do not depend on the thread count, so neither does the rounding of the sums.
  constexpr int64_t kRowsInPart = 1024;
  const int64_t parts = (result.rows + kRowsInPart - 1) / kRowsInPart;
  std::vector<Tally> tallies(parts, Tally(tolerance));
#pragma omp parallel for if (parts > 1)
  for (int64_t part = 0; part < parts; ++part) {
    tallies[part] = tally_rows(actual, expected, tolerance, part * kRowsInPart,
                               std::min((part + 1) * kRowsInPart, result.rows));
  }
  Tally tally(tolerance);
  for (const Tally& part : tallies) tally.add(part);
  tally.judge(result);
  return result;
}

}  // namespace solkern::eval
