#include "timing/trial.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "problems/gpu.h"
#include "timing/stopwatch.h"

namespace solkern::eval {

Trial::Trial(Context& context, const Problem& problem, const Case& which, uint64_t seed)
    : context_(context),
      problem_(problem),
      which_(which),
      sizes_(sizes_of(problem, which)),
      tensors_(generate(problem, sizes_, seed)),
      random_(seed),
      expected_(problem.reference(views_of(tensors_), random_.split("reference"))),
      placement_(place(context, tensors_)) {}

CaseResult Trial::run(Timer* timer, bool also_unheld) {
  cuda::Gpu* gpu = gpu_of(context_);
  if (gpu != nullptr) gpu->tuning.forget();
  const BoundCall call = bind_to_fresh_outputs(problem_, *placement_);
  workspace_ = placement_->workspace(call.workspace_size(context_));
  const auto bound = call_with_bound(context_, [&] { call.run(context_, workspace_); });
  CaseResult result{which_, compare_outputs(), {}, gpu != nullptr ? gpu->tuning.describe() : ""};
  if (!result.passed()) return result;
  result.bound = bound;
  if (timer == nullptr) return result;
  const Timing timing = time(*timer, also_unheld);
  result.outputs = compare_outputs();  // The timed calls must be right too.
  if (result.passed()) result.timing = timing;
  return result;
}

void Trial::plan() { problem_.bind(placement_->views()).workspace_size(context_); }

size_t Trial::hash_of_outputs() const {
  size_t hash = 0;
  for (const TensorSpec& output : problem_.outputs) {
    const HostTensor& tensor = tensors_.at(output.name);
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()),
                                 static_cast<size_t>(tensor.bytes()));
    hash = 31 * hash + std::hash<std::string_view>{}(bytes);
  }
  return hash;
}

std::vector<CaseResult> Trial::sweep(cuda::Tuning& tuning, Timer* timer) {
  const cuda::Tuning as_it_was = tuning;
  std::vector<CaseResult> results;
  for (const std::string& setting : as_it_was.alternatives()) {
    tuning.force(setting);
    results.push_back(run(timer));
    results.back().config = setting;
    tuning = as_it_was;
  }
  return results;
}

std::vector<Comparison> Trial::compare_outputs() const {
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < expected_.size(); ++i) {
    const std::string& name = problem_.outputs[i].name;
    placement_->bring_back(name);
    comparisons.push_back(compare(tensors_.at(name).view(), expected_[i], problem_.tolerance));
  }
  return comparisons;
}

std::vector<Sample> Trial::take_samples(const Protocol& protocol, int least, int most,
                                        FunctionRef<Sample(FunctionRef<void()>)> measure) {
  std::vector<Sample> samples;
  const Stopwatch stopwatch;
  while (std::ssize(samples) < least ||
         (std::ssize(samples) < most && stopwatch.seconds() < protocol.seconds)) {
    move_tensors();
    const BoundCall call = bind_to_fresh_outputs(problem_, *placement_);
    const Sample sample = measure([&] { call.run(context_, workspace_); });
    if (!sample.must_be_repeated) samples.push_back(sample);
  }
  return samples;
}

Timing Trial::time(Timer& timer, bool also_unheld) {
  const auto column = [](const std::vector<Sample>& samples, double Sample::*figure) {
    std::vector<double> values(samples.size());
    std::transform(samples.begin(), samples.end(), values.begin(), std::mem_fn(figure));
    return values;
  };
  const Protocol protocol = timer.protocol();
  const auto held = [&](FunctionRef<void()> call) { return timer.time(call, problem_.operands); };
  take_samples(protocol, 0, protocol.warm_ups, held);
  const std::vector<Sample> samples =
      take_samples(protocol, protocol.least_samples, protocol.most_samples, held);
  Timing timing{.samples_us = column(samples, &Sample::microseconds),
                .peak_operations = quantile(column(samples, &Sample::peak_operations), 0.5),
                .peak_bytes = quantile(column(samples, &Sample::peak_bytes), 0.5),
                .clock_mhz = quantile(column(samples, &Sample::clock_mhz), 0.5)};
  const double unread = problem_.unread_bytes ? problem_.unread_bytes(sizes_) : 0;
  timing.compute_limit_us = 1e6 * problem_.flops(sizes_) / timing.peak_operations;
  timing.memory_limit_us = 1e6 * (tensor_bytes(problem_, sizes_) - unread) / timing.peak_bytes;
  if (also_unheld && protocol.holds_stream) {
    const auto unheld = [&](FunctionRef<void()> call) {
      return Sample{timer.time_unheld(call), 0, 0};
    };
    const std::vector<Sample> more =
        take_samples(protocol, protocol.least_samples, protocol.most_samples, unheld);
    timing.unheld_us = quantile(column(more, &Sample::microseconds), 0.5);
  }
  return timing;
}

// Gives every tensor a new address, as SOL-ExecBench does, so that no result is cached by address.
void Trial::move_tensors() {
  constexpr int64_t kStep = 256;
  constexpr int64_t kSteps = HostTensor::kLargestOffset / kStep;
  offset_ = (offset_ + kStep * (1 + random_.below(kSteps))) % (kStep * (kSteps + 1));
  placement_->move_to(offset_);
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values[static_cast<size_t>(below)],
                   values[static_cast<size_t>(std::ceil(position))], position - below);
}

std::string duration_text(double microseconds) {
  if (microseconds < 1e3) return format_text("{:.1f} us", microseconds);
  return microseconds < 1e6 ? format_text("{:.2f} ms", microseconds / 1e3)
                            : format_text("{:.3f} s", microseconds / 1e6);
}

bool CaseResult::passed() const {
  return std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Comparison::passed)) &&
         std::all_of(sweep.begin(), sweep.end(), std::mem_fn(&CaseResult::passed));
}

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options) {
  Trial trial(context, problem, which, options.seed);
  CaseResult result = trial.run(options.timer, /*also_unheld=*/true);
  cuda::Gpu* gpu = gpu_of(context);
  if (gpu == nullptr) return result;
  if (options.sweeps) result.sweep = trial.sweep(gpu->tuning, options.timer);
  if (result.timing && result.timing->clock_mhz > 0 && which.b200_baseline_us > 0 &&
      gpu->device.name.ends_with(" B200")) {
    result.score = {result.timing->latency_us(), which.b200_baseline_us,
                    which.b200_speed_of_light_us};
    result.is_scored_on_b200 = true;
  }
  return result;
}

}  // namespace solkern::eval
