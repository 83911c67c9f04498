#include "timing/trial.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "problems/gpu.h"
#include "timing/stopwatch.h"

namespace solkern::eval {
namespace {

class Trial {
 public:
  Trial(Context& context, const Problem& problem, const Case& which, uint64_t seed)
      : context_(context),
        problem_(problem),
        which_(which),
        sizes_(sizes_of(problem, which)),
        tensors_(generate(problem, sizes_, seed)),
        random_(seed),
        expected_(problem.reference(views_of(tensors_), random_.split("reference"))),
        placement_(place(context, tensors_)) {}

  CaseResult run(Timer* timer) {
    cuda::Gpu* gpu = gpu_of(context_);
    if (gpu != nullptr) gpu->tuning.forget();
    const BoundCall call = bind_to_poisoned_outputs();
    workspace_ = placement_->workspace(call.workspace_size(context_));
    call.run(context_, workspace_);
    CaseResult result{which_, compare_outputs(), {}, gpu != nullptr ? gpu->tuning.describe() : ""};
    if (timer == nullptr || !result.passed()) return result;
    const Timing timing = time(*timer);
    result.outputs = compare_outputs();  // The timed calls must be right too.
    if (result.passed()) result.timing = timing;
    return result;
  }

  // After a run, tries every option of each setting that it had.
  std::vector<CaseResult> sweep(cuda::Tuning& tuning, Timer* timer) {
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

 private:
  BoundCall bind_to_poisoned_outputs() const {
    for (const TensorSpec& output : problem_.outputs) placement_->poison(output.name);
    return problem_.bind(placement_->views());
  }

  std::vector<Comparison> compare_outputs() const {
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < expected_.size(); ++i) {
      const std::string& name = problem_.outputs[i].name;
      placement_->bring_back(name);
      comparisons.push_back(compare(tensors_.at(name).view(), expected_[i], problem_.tolerance));
    }
    return comparisons;
  }

  std::vector<Sample> take_samples(Timer& timer, int least, int most) {
    std::vector<Sample> samples;
    const Stopwatch stopwatch;
    while (std::ssize(samples) < least ||
           (std::ssize(samples) < most && stopwatch.seconds() < timer.protocol().seconds)) {
      move_tensors();
      const BoundCall call = bind_to_poisoned_outputs();
      samples.push_back(timer.time([&] { call.run(context_, workspace_); }, problem_.operands));
    }
    return samples;
  }

  Timing time(Timer& timer) {
    const Protocol protocol = timer.protocol();
    take_samples(timer, 0, protocol.warm_ups);
    Timing timing;
    std::vector<double> rates;
    std::vector<double> bandwidths;
    for (const Sample& sample :
         take_samples(timer, protocol.least_samples, protocol.most_samples)) {
      timing.samples_us.push_back(sample.microseconds);
      rates.push_back(sample.peak_operations);
      bandwidths.push_back(sample.peak_bytes);
    }
    timing.peak_operations = quantile(rates, 0.5);
    timing.peak_bytes = quantile(bandwidths, 0.5);
    const double unread = problem_.unread_bytes ? problem_.unread_bytes(sizes_) : 0;
    timing.compute_limit_us = 1e6 * problem_.flops(sizes_) / timing.peak_operations;
    timing.memory_limit_us = 1e6 * (tensor_bytes(problem_, sizes_) - unread) / timing.peak_bytes;
    return timing;
  }

  // As the benchmark does, so that nothing can be remembered by its address.
  void move_tensors() {
    constexpr int64_t kStep = 256;
    constexpr int64_t kSteps = HostTensor::kLargestOffset / kStep;
    offset_ = (offset_ + kStep * (1 + random_.below(kSteps))) % (kStep * (kSteps + 1));
    placement_->move_to(offset_);
  }

  Context& context_;
  const Problem& problem_;
  const Case& which_;
  Sizes sizes_;
  Tensors tensors_;
  Random random_;
  std::vector<Expected> expected_;
  std::unique_ptr<Placement> placement_;
  Workspace workspace_;
  int64_t offset_ = 0;
};

}  // namespace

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
  CaseResult result = trial.run(options.timer);
  cuda::Gpu* gpu = gpu_of(context);
  if (gpu == nullptr) return result;
  if (options.sweeps) result.sweep = trial.sweep(gpu->tuning, options.timer);
  if (result.timing && which.b200_baseline_us > 0 && gpu->device.name.ends_with(" B200")) {
    result.score = {result.timing->latency_us(), which.b200_baseline_us,
                    which.b200_speed_of_light_us};
  }
  return result;
}

}  // namespace solkern::eval
