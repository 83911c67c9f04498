// One case of a problem: generate it, check it, and time it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "problems/generate.h"
#include "timing/bound.h"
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
};

struct CaseResult {
  Case which;
  std::vector<Comparison> outputs;
  std::optional<Timing> timing;     // Never for a wrong result.
  std::string config{};             // The kernel configurations that a GPU used.
  std::vector<CaseResult> sweep{};  // The same case with one setting forced at a time.
  std::optional<ScoredCase> score{};
  bool is_scored_on_b200 = false;        // Against the leaderboard's published times.
  std::optional<ptxsim::Bound> bound{};  // On the simulator.

  bool passed() const;
};

// Holds a case's inputs and its reference, so that several settings can be tried on them.
class Trial {
 public:
  Trial(Context& context, const Problem& problem, const Case& which, uint64_t seed);

  // Checks a call. If it is right and there is a timer, also times it, and checks the last call.
  CaseResult run(Timer* timer, bool also_unheld = false);
  // Lets the op choose its kernels and settings, and runs nothing.
  void plan();
  // A hash of every bit that the last run wrote.
  size_t hash_of_outputs() const;
  // Runs again with each option of each setting that the last run consulted.
  std::vector<CaseResult> sweep(cuda::Tuning& tuning, Timer* timer);

 private:
  std::vector<Comparison> compare_outputs() const;
  // Takes `least` samples, and then more until there are `most` or the protocol's time is up.
  std::vector<Sample> take_samples(const Protocol& protocol, int least, int most,
                                   FunctionRef<Sample(FunctionRef<void()>)> measure);
  Timing time(Timer& timer, bool also_unheld);
  void move_tensors();

  Context& context_;
  const Problem& problem_;
  Case which_;
  Sizes sizes_;
  Tensors tensors_;
  Random random_;
  std::vector<Expected> expected_;
  std::unique_ptr<Placement> placement_;
  Workspace workspace_;
  int64_t offset_ = 0;
};

struct TrialOptions {
  uint64_t seed = 0;
  Timer* timer = nullptr;  // If null, the case is only checked.
  bool sweeps = false;
};

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options);

}  // namespace solkern::eval
