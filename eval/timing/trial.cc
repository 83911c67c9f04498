#include "timing/trial.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "problems/gpu.h"
#include "problems/judge.h"
#include "timing/stopwatch.h"

namespace solkern::eval {
namespace {

std::vector<double> column(const std::vector<Sample>& samples, double Sample::*figure) {
  std::vector<double> values(samples.size());
  std::transform(samples.begin(), samples.end(), values.begin(), std::mem_fn(figure));
  return values;
}

double median(const std::vector<Sample>& samples, double Sample::*figure) {
  return quantile(column(samples, figure), 0.5);
}

}  // namespace

Trial::Trial(Context& context, const Problem& problem, const Case& which, uint64_t seed)
    : context_(context),
      problem_(problem),
      which_(which),
      sizes_(sizes_of(problem, which)),
      tensors_(generate_case(problem, which, seed)),
      random_(seed),
      reference_random_(which.hard_input.empty() ? random_.split("reference")
                                                 : Random::exhaustive()),
      expected_(problem.reference(views_of(tensors_), reference_random_)),
      placement_(place(context, tensors_)) {}

CaseResult Trial::run(const TrialOptions& options) {
  solution_ = options.solution;
  changes_values_ = true;
  CaseResult result = check_and_time(options.timer);
  cuda::Gpu* gpu = gpu_of(context_);
  if (gpu == nullptr) return result;
  if (options.sweeps) result.sweep = sweep(gpu->tuning, options.timer);
  if (result.timing && result.timing->clock_mhz > 0 && which_.b200_baseline_us > 0 &&
      gpu->device.name.ends_with(" B200")) {
    result.score = {result.timing->latency_us(), which_.b200_baseline_us,
                    which_.b200_speed_of_light_us};
    result.is_scored_on_b200 = true;
  }
  return result;
}

CaseResult Trial::try_settings(Timer* timer) {
  solution_ = nullptr;
  changes_values_ = false;
  return check_and_time(timer);
}

void Trial::plan() { problem_.bind(placement_->views()).workspace_size(context_); }

size_t Trial::hash_of_outputs() const {
  size_t hash = 0;
  for (const TensorSpec& output : problem_.outputs)
    hash = 31 * hash + tensors_.at(output.name).hash();
  return hash;
}

CaseResult Trial::check_and_time(Timer* timer) {
  cuda::Gpu* gpu = gpu_of(context_);
  if (gpu != nullptr) gpu->tuning.forget();
  workspace_ = placement_->workspace(problem_.bind(placement_->views()).workspace_size(context_));
  CaseResult result{which_};
  try {
    std::optional<ptxsim::Bound> bound;
    checked_call(
        [&](FunctionRef<void()> run) {
          bound = call_with_bound(context_, run);
          return Sample{};
        },
        result);
    if (gpu != nullptr && solution_ == nullptr) result.config = gpu->tuning.describe();
    if (result.passed()) result.bound = bound;
    if (result.passed() && timer != nullptr) time(*timer, result);
  } catch (const Breakdown& breakdown) {
    result = {.which = which_, .breakdown = breakdown};
  }
  return result;
}

std::vector<CaseResult> Trial::sweep(cuda::Tuning& tuning, Timer* timer) {
  const cuda::Tuning as_it_was = tuning;
  std::vector<CaseResult> results;
  for (const std::string& setting : as_it_was.alternatives()) {
    tuning.force(setting);
    results.push_back(try_settings(timer));
    results.back().config = setting;
    tuning = as_it_was;
  }
  return results;
}

void Trial::time(Timer& timer, CaseResult& result) {
  const Protocol protocol = timer.protocol();
  const auto held = [&](FunctionRef<void()> run) { return timer.time(run, problem_.operands); };
  Sample peaks{};
  const auto unheld = [&](FunctionRef<void()> run) {
    return Sample{timer.time_unheld(run), peaks.peak_operations, peaks.peak_bytes, peaks.clock_mhz};
  };
  if (solution_ != nullptr && protocol.holds_stream) {
    peaks = call(problem_, held);
    call(*solution_, [&](FunctionRef<void()> run) {
      result.waits_for_gpu = !timer.can_hold(run);
      return Sample{};
    });
  }
  const Measure measure = result.waits_for_gpu ? Measure(unheld) : Measure(held);
  take_samples(0, protocol.warm_ups, protocol.seconds, measure);
  const Samples samples = take_samples(protocol.least_samples, protocol.most_samples,
                                       protocol.seconds, measure, &result);
  result.failed_when_timed = !result.passed();
  if (result.failed_when_timed) return;
  Timing timing = timing_of(samples.judged);
  if (solution_ != nullptr) result.solkern_us = median(samples.ours, &Sample::microseconds);
  if (changes_values_ && protocol.holds_stream && !result.waits_for_gpu) {
    const Samples more =
        take_samples(protocol.least_samples, protocol.most_samples, protocol.seconds, unheld);
    timing.unheld_us = median(more.judged, &Sample::microseconds);
  }
  result.timing = timing;
}

Timing Trial::timing_of(const std::vector<Sample>& samples) const {
  Timing timing{.samples_us = column(samples, &Sample::microseconds),
                .peak_operations = median(samples, &Sample::peak_operations),
                .peak_bytes = median(samples, &Sample::peak_bytes),
                .clock_mhz = median(samples, &Sample::clock_mhz)};
  const double unread = problem_.unread_bytes ? problem_.unread_bytes(sizes_) : 0;
  timing.compute_limit_us = 1e6 * problem_.flops(sizes_) / timing.peak_operations;
  timing.needed_compute_us =
      problem_.needed_flops
          ? 1e6 * problem_.needed_flops(sizes_, views_of(tensors_)) / timing.peak_operations
          : timing.compute_limit_us;
  timing.memory_limit_us = 1e6 * (tensor_bytes(problem_, sizes_) - unread) / timing.peak_bytes;
  return timing;
}

Trial::Samples Trial::take_samples(int least, int most, double seconds, Measure measure,
                                   CaseResult* result) {
  const int64_t checked = changes_values_ && result != nullptr ? random_.below(least) : -1;
  Samples samples;
  for (bool is_done = most == 0; !is_done;) {
    const Stopwatch stopwatch;
    const int64_t count = std::ssize(samples.judged) + 1;
    const bool is_last = count >= least && (count >= most || seconds <= 0);
    const bool is_checked = result != nullptr && (is_last || count - 1 == checked);
    move_tensors();
    const Sample ours = solution_ != nullptr ? call(problem_, measure) : Sample{};
    const Sample judged = is_checked ? checked_call(measure, *result)
                                     : call(solution_ != nullptr ? *solution_ : problem_, measure);
    if (is_checked && !result->passed()) break;
    if (!is_checked) seconds -= stopwatch.seconds();
    if (ours.must_be_repeated || judged.must_be_repeated) continue;
    samples.ours.push_back(ours);
    samples.judged.push_back(judged);
    is_done = is_last;
  }
  return samples;
}

Sample Trial::call(const Problem& solver, Measure measure) {
  const BoundCall bound = bind_to_fresh_outputs(solver, *placement_);
  const Sample sample = measure([&] { bound.run(context_, workspace_); });
  if (bound.collect) bound.collect();
  return sample;
}

Sample Trial::checked_call(Measure measure, CaseResult& result) {
  const std::vector<size_t> before =
      solution_ != nullptr ? hashes_of_inputs() : std::vector<size_t>();
  const Sample sample = call(solution_ != nullptr ? *solution_ : problem_, measure);
  if (solution_ != nullptr) {
    const std::vector<size_t> after = hashes_of_inputs();
    const auto changed = std::mismatch(before.begin(), before.end(), after.begin()).first;
    if (changed != before.end()) {
      throw Breakdown{
          "policy_violation",
          format_text("it changed its input {}", problem_.inputs[changed - before.begin()].name)};
    }
  }
  if (expected_.empty()) {
    for (const TensorSpec& input : problem_.inputs) placement_->bring_back(input.name);
    expected_ = problem_.reference(views_of(tensors_), reference_random_);
  }
  result.outputs.clear();
  for (size_t i = 0; i < expected_.size(); ++i) {
    const TensorSpec& output = problem_.outputs[i];
    placement_->bring_back(output.name);
    result.outputs.push_back(
        judge(problem_, which_, output, tensors_.at(output.name).view(), expected_[i]));
  }
  return sample;
}

std::vector<size_t> Trial::hashes_of_inputs() {
  std::vector<size_t> hashes;
  for (const TensorSpec& input : problem_.inputs) {
    placement_->bring_back(input.name);
    hashes.push_back(tensors_.at(input.name).hash());
  }
  return hashes;
}

// Every tensor gets a new address, as in SOL-ExecBench, and every input new values. So nothing that
// was kept from an earlier call is of use.
void Trial::move_tensors() {
  constexpr int64_t kStep = 256;
  constexpr int64_t kSteps = HostTensor::kLargestOffset / kStep;
  offset_ = (offset_ + kStep * (1 + random_.below(kSteps))) % (kStep * (kSteps + 1));
  placement_->move_to(offset_,
                      changes_values_ ? draw_rotations(problem_, tensors_, random_) : Rotations());
  if (changes_values_) expected_.clear();
}

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options) {
  return Trial(context, problem, which, options.seed).run(options);
}

}  // namespace solkern::eval
