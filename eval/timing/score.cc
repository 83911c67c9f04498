#include "timing/score.h"

namespace solkern::eval {

double ScoredCase::sol_score() const {
  if (latency_us <= speed_of_light_us) return 1;
  if (baseline_us <= speed_of_light_us) return 0;
  return 1 / (1 + (latency_us - speed_of_light_us) / (baseline_us - speed_of_light_us));
}

SuiteScore score_suite(std::span<const ScoredCase> cases) {
  SuiteScore score{};
  const auto count = static_cast<double>(cases.size());
  for (const ScoredCase& one : cases) {
    score.sol_score += one.sol_score() / count;
    score.speedup += one.speedup() / count;
    score.cases_faster += one.latency_us < one.baseline_us ? 1 : 0;
  }
  return score;
}

}  // namespace solkern::eval
