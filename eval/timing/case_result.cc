#include "timing/case_result.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace solkern::eval {

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values[static_cast<size_t>(below)],
                   values[static_cast<size_t>(std::ceil(position))], position - below);
}

std::string duration_text(double microseconds) {
  if (microseconds < 1e3) return format_text("{:.1f} us", microseconds);
  return microseconds < 1e6 ? format_text("{:.2f} ms", microseconds / 1e3)
                            : format_text("{:.3f} s", microseconds / 1e6);
}

bool CaseResult::passed() const {
  return !breakdown &&
         std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Comparison::passed)) &&
         std::all_of(sweep.begin(), sweep.end(), std::mem_fn(&CaseResult::passed));
}

std::string CaseResult::status() const {
  if (breakdown) return breakdown->status;
  return passed() ? "passed" : "incorrect_numerical";
}

std::vector<std::string> failures_of(const Problem& problem, const CaseResult& result) {
  std::vector<std::string> failures;
  if (result.breakdown)
    failures.push_back(result.breakdown->status + ": " + result.breakdown->message);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    if (!result.outputs[i].passed())
      failures.push_back(problem.outputs[i].name + ": " + result.outputs[i].failure);
  }
  return failures;
}

}  // namespace solkern::eval
