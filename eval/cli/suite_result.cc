#include "cli/suite_result.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace solkern::cli {

using eval::CaseResult;
using eval::Timing;

bool SuiteResult::passed() const {
  return std::all_of(cases.begin(), cases.end(), std::mem_fn(&CaseResult::passed));
}

std::optional<double> SuiteResult::mean(const std::function<double(const Timing&)>& figure) const {
  double logs = 0;
  for (const CaseResult& result : cases) {
    if (!result.timing) return std::nullopt;
    logs += std::log(figure(*result.timing));
  }
  return std::exp(logs / static_cast<double>(cases.size()));
}

std::optional<eval::SuiteScore> SuiteResult::score() const {
  std::vector<eval::ScoredCase> scored;
  for (const CaseResult& result : cases) {
    if (!result.score) return std::nullopt;
    scored.push_back(*result.score);
  }
  return score_suite(scored);
}

std::optional<SuiteBound> SuiteResult::bound() const {
  std::vector<ptxsim::Bound> bounds;
  for (const CaseResult& result : cases) {
    if (!result.bound) return std::nullopt;
    bounds.push_back(*result.bound);
  }
  return SuiteBound(bounds);
}

std::optional<double> SuiteResult::solkern_us() const {
  double logs = 0;
  for (const CaseResult& result : cases) {
    if (!result.solkern_us) return std::nullopt;
    logs += std::log(*result.solkern_us);
  }
  return std::exp(logs / static_cast<double>(cases.size()));
}

std::pair<double, double> SuiteResult::clock_range() const {
  std::pair<double, double> range{HUGE_VAL, 0};
  for (const CaseResult& result : cases) {
    const double mhz = result.timing ? result.timing->clock_mhz : 0;
    range = {std::min(range.first, mhz), std::max(range.second, mhz)};
  }
  return range;
}

std::string SuiteResult::clock_text() const {
  const auto [low, high] = clock_range();
  return high - low < 0.01 * high ? fmt::format("{:.0f} MHz", (low + high) / 2)
                                  : fmt::format("{:.0f} to {:.0f} MHz", low, high);
}

std::string SuiteResult::clock_warning() const {
  for (const CaseResult& result : cases) {
    if (!result.is_scored_on_b200 || eval::is_leaderboards_clock(result.timing->clock_mhz))
      continue;
    return fmt::format(
        "{} ran at {}, and the leaderboard's B200 is locked at {:.0f} MHz, so their scores do not "
        "compare",
        problem->name, clock_text(), eval::kLeaderboardMhz);
  }
  return {};
}

}  // namespace solkern::cli
