// What came of one case.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "timing/bound.h"
#include "timing/score.h"

namespace solkern::eval {

double quantile(std::vector<double> values, double share);
// "1.86 ms"
std::string duration_text(double microseconds);

struct Timing {
  std::vector<double> samples_us;
  // Like the latency they are medians over the samples, so that a machine whose
  // speed drifts moves both alike.
  double peak_operations = 0;  // each second
  double peak_bytes = 0;
  double compute_limit_us = 0;
  double needed_compute_us = 0;  // Counting only the work that these inputs need.
  double memory_limit_us = 0;
  double clock_mhz = 0;               // A GPU's. Zero if unknown.
  std::optional<double> unheld_us{};  // The latency if the stream is not held.

  double latency_us() const { return quantile(samples_us, 0.5); }
  // The interquartile range, as a share of the latency.
  double spread() const {
    return (quantile(samples_us, 0.75) - quantile(samples_us, 0.25)) / latency_us();
  }
  double limit_us() const { return std::max(compute_limit_us, memory_limit_us); }
  const char* bound() const { return compute_limit_us >= memory_limit_us ? "compute" : "memory"; }
  double limit_share() const { return std::min(limit_us() / latency_us(), 1.0); }
  double needed_share() const {
    return std::max(needed_compute_us, memory_limit_us) / latency_us();
  }
};

// Why someone's solution gave no outputs to judge. It is thrown, and then kept in the result.
struct Breakdown {
  std::string status;  // As records name it: "runtime_error", "timeout", "incorrect_shape", ...
  std::string message;
};

struct CaseResult {
  Case which;
  std::vector<Comparison> outputs{};
  std::optional<Timing> timing{};   // Never for a wrong result.
  std::string config{};             // The kernel configurations that a GPU used.
  std::vector<CaseResult> sweep{};  // The same case with one setting forced at a time.
  std::optional<ScoredCase> score{};
  bool is_scored_on_b200 = false;        // Against the leaderboard's published times.
  std::optional<ptxsim::Bound> bound{};  // On the simulator.
  bool failed_when_timed = false;        // The first call was right.

  // For someone's solution.
  std::optional<Breakdown> breakdown{};
  std::optional<double> solkern_us{};  // The latency of our kernel, timed in turns with it.
  bool waits_for_gpu = false;          // Neither was timed with the stream held.

  bool passed() const;
  // "passed", "incorrect_numerical", or the breakdown's.
  std::string status() const;
};

// One line for the breakdown, or for each wrong output. None if the case passed.
std::vector<std::string> failures_of(const Problem& problem, const CaseResult& result);

}  // namespace solkern::eval
