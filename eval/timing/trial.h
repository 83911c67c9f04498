// One case of a problem: generate it, check it, and time it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "problems/generate.h"
#include "timing/score.h"
#include "timing/timer.h"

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
  double memory_limit_us = 0;

  double latency_us() const { return quantile(samples_us, 0.5); }
  // The interquartile range, as a share of the latency.
  double spread() const {
    return (quantile(samples_us, 0.75) - quantile(samples_us, 0.25)) / latency_us();
  }
  double limit_us() const { return std::max(compute_limit_us, memory_limit_us); }
  const char* bound() const { return compute_limit_us >= memory_limit_us ? "compute" : "memory"; }
  double limit_share() const { return std::min(limit_us() / latency_us(), 1.0); }
};

struct CaseResult {
  Case which;
  std::vector<Comparison> outputs;
  std::optional<Timing> timing;     // Never for a wrong result.
  std::string config{};             // The kernel configurations that a GPU used.
  std::vector<CaseResult> sweep{};  // The same case with one setting forced at a time.
  std::optional<ScoredCase> score{};

  bool passed() const;
};

struct TrialOptions {
  uint64_t seed = 0;
  Timer* timer = nullptr;  // If null, the case is only checked.
  bool sweeps = false;
};

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options);

}  // namespace solkern::eval
