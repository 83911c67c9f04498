// SOL-ExecBench's figures of merit.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace solkern::eval {

// The leaderboard locks its B200 at this clock, so scores taken at another do not compare with it.
inline constexpr double kLeaderboardMhz = 1500;
inline bool is_leaderboards_clock(double mhz) {
  return std::abs(mhz / kLeaderboardMhz - 1) <= 0.02;
}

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
