// One case of a problem: generate it, check it, and time it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "problems/generate.h"
#include "timing/case_result.h"
#include "timing/timer.h"

namespace solkern::eval {

struct TrialOptions {
  uint64_t seed = 0;
  Timer* timer = nullptr;  // If null, the case is only checked.
  bool sweeps = false;
  // The problem with someone's kernel as its `bind`. That is then judged, and timed in turns with
  // ours.
  const Problem* solution = nullptr;
};

// Holds a case's inputs and its reference, so that several settings can be tried on them.
class Trial {
 public:
  Trial(Context& context, const Problem& problem, const Case& which, uint64_t seed);

  // Checks a call. If it is right and there is a timer, also times it: each call on other values,
  // of which one at random and the last are checked.
  CaseResult run(const TrialOptions& options);
  // The same for our kernel with today's settings, on the values as they are, which is quicker.
  CaseResult try_settings(Timer* timer);
  // Lets the op choose its kernels and settings, and runs nothing.
  void plan();
  // A hash of every bit that the last run wrote.
  size_t hash_of_outputs() const;

 private:
  using Measure = FunctionRef<Sample(FunctionRef<void()>)>;
  struct Samples {
    std::vector<Sample> judged;
    std::vector<Sample> ours;  // Beside a solution.
  };

  CaseResult check_and_time(Timer* timer);
  std::vector<CaseResult> sweep(cuda::Tuning& tuning, Timer* timer);
  void time(Timer& timer, CaseResult& result);
  Timing timing_of(const std::vector<Sample>& samples) const;
  // Takes `least` samples, and then more until there are `most` or the seconds are up. With a
  // result, it checks some, and stops at a wrong one.
  Samples take_samples(int least, int most, double seconds, Measure measure,
                       CaseResult* result = nullptr);
  Sample call(const Problem& solver, Measure measure);
  // Of the kernel that is judged. Throws a Breakdown if a solution changes its inputs.
  Sample checked_call(Measure measure, CaseResult& result);
  std::vector<size_t> hashes_of_inputs();
  void move_tensors();

  Context& context_;
  const Problem& problem_;
  Case which_;
  Sizes sizes_;
  Tensors tensors_;
  Random random_;
  Random reference_random_;
  std::vector<Expected> expected_;  // Empty once the values have changed.
  std::unique_ptr<Placement> placement_;
  Workspace workspace_;
  int64_t offset_ = 0;
  const Problem* solution_ = nullptr;
  bool changes_values_ = false;
};

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options);

}  // namespace solkern::eval
