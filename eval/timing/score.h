// SOL-ExecBench's figures of merit.
#pragma once

#include <cstdint>
#include <span>

namespace solkern::eval {

struct ScoredCase {
  // 0.5 matches the baseline, and 1 is the speed of light.
  double sol_score() const;
  double speedup() const { return baseline_us / latency_us; }

  double latency_us;
  double baseline_us;
  double speed_of_light_us;
};

// Arithmetic means over the cases.
struct SuiteScore {
  double sol_score;
  double speedup;  // "× reference"
  int64_t cases_faster;
};

SuiteScore score_suite(std::span<const ScoredCase> cases);

}  // namespace solkern::eval
