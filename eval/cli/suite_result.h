// A problem's cases, and the figures that sum them up.
#pragma once

#include <optional>
#include <vector>

#include "cli/bound_report.h"
#include "timing/case_result.h"

namespace solkern::cli {

struct SuiteResult {
  const eval::Problem* problem;
  std::vector<eval::CaseResult> cases;

  bool passed() const;
  // The geometric mean of a figure. There is none unless every case was timed.
  std::optional<double> mean(const std::function<double(const eval::Timing&)>& figure) const;
  // Only if every case has a baseline.
  std::optional<eval::SuiteScore> score() const;
  // Only on the simulator, and if every case passed.
  std::optional<SuiteBound> bound() const;
  // The geometric mean of our kernel's latencies, beside a solution whose every case was timed.
  std::optional<double> solkern_us() const;
  // The lowest and the highest clock, or 0 where it is unknown.
  std::pair<double, double> clock_range() const;
  std::string clock_text() const;
  // Empty unless a score against the leaderboard's times was taken at another clock.
  std::string clock_warning() const;
};

inline double unheld_or_held_us(const eval::Timing& timing) {
  return timing.unheld_us.value_or(timing.latency_us());
}

}  // namespace solkern::cli
