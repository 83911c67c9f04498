#include "bench/trial.h"

#include <algorithm>
#include <cmath>

#include "bench/cuda.h"
#include "bench/machine.h"
#include "bench/stopwatch.h"
#include "core/fail.h"
#include "core/views.h"

namespace solkern::bench {
namespace {

void fill_rows(const HostTensor& tensor, const RowFill& fill, const Random& random) {
  const int64_t length = tensor.view().rank() > 0 ? last_size(tensor.view()) : 1;
  const int64_t rows = row_count(tensor.view());
#pragma omp parallel
  {
    std::vector<double> values(length);
#pragma omp for
    for (int64_t row = 0; row < rows; ++row) {
      Random of_row = random.split(row);
      fill(of_row, values);
      for (int64_t i = 0; i < length; ++i) tensor.set(row * length + i, values[i]);
    }
  }
}

// Only the scalars are set, so it takes no time however large the rest is.
Tensors allocate(const Problem& problem, const Sizes& sizes) {
  Tensors tensors;
  for (const auto* specs : {&problem.inputs, &problem.outputs}) {
    for (const TensorSpec& spec : *specs) {
      const auto entry = tensors.try_emplace(spec.name, spec.dtype, shape_of(spec, sizes)).first;
      if (spec.shape.empty()) entry->second.set(0, 0);
    }
  }
  return tensors;
}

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

size_t workspace_size(const Context& context, const Problem& problem, const Sizes& sizes) {
  const Tensors tensors = allocate(problem, sizes);
  Views views = views_of(tensors);
  for (auto& [name, view] : views)
    view = {view.data(), view.dtype(), view.shape(), context.device()};
  return problem.bind(views).workspace_size(context);
}

void require_feasible(const Context& context, const Problem& problem, const Case& which) {
  const Sizes sizes = sizes_of(problem, which);
  const std::string objection = problem.objection ? problem.objection(sizes) : "";
  if (!objection.empty()) fail_argument("{}: {}", problem.name, objection);
  const std::string name = problem.name + " at " + describe(problem, which);
  const double bytes = tensor_bytes(problem, sizes) + problem.reference_bytes(sizes);
  require_memory(name, bytes);  // Before the sizes are used as integers.
  // A card holds each tensor twice, to move it.
  const double on_device = gpu_of(context) != nullptr ? 2 * tensor_bytes(problem, sizes) : bytes;
  require_memory_on(context, name,
                    on_device + static_cast<double>(workspace_size(context, problem, sizes)));
}

Tensors generate(const Problem& problem, const Sizes& sizes, uint64_t seed) {
  const Random random(seed);
  Tensors tensors = allocate(problem, sizes);
  for (const TensorSpec& spec : problem.inputs) {
    if (spec.fill) fill_rows(tensors.at(spec.name), spec.fill, random.split(spec.name));
  }
  if (problem.finish_inputs) problem.finish_inputs(sizes, random.split("finish"), tensors);
  return tensors;
}

CaseResult run_trial(Context& context, const Problem& problem, const Case& which,
                     const TrialOptions& options) {
  Trial trial(context, problem, which, options.seed);
  CaseResult result = trial.run(options.timer);
  cuda::Gpu* gpu = gpu_of(context);
  if (gpu == nullptr) return result;
  if (options.sweeps) result.sweep = trial.sweep(gpu->tuning, options.timer);
  if (result.timing && which.b200_baseline_us > 0 && gpu->card.name.ends_with(" B200")) {
    result.score = {result.timing->latency_us(), which.b200_baseline_us,
                    which.b200_speed_of_light_us};
  }
  return result;
}

}  // namespace solkern::bench
