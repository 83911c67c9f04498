#include "bench/trial.h"

#include <algorithm>
#include <cmath>

#include "bench/machine.h"
#include "bench/stopwatch.h"
#include "core/fail.h"
#include "core/views.h"

namespace solkern::bench {
namespace {

constexpr int kLeastSamples = 5;
constexpr int kMostSamples = 50;
constexpr double kSamplingSeconds = 1.0;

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
        sizes_(sizes_of(problem, which)),
        tensors_(generate(problem, sizes_, seed)),
        random_(seed) {
    expected_ = problem.reference(tensors_, random_.split("reference"));
    workspace_ = Buffer(problem.bind(tensors_).workspace_size(context));
  }

  void run_once() { problem_.bind(poisoned_outputs()).run(context_, workspace()); }

  std::vector<Comparison> compare_outputs() const {
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < expected_.size(); ++i) {
      comparisons.push_back(
          compare(view(tensors_, problem_.outputs[i].name), expected_[i], problem_.tolerance));
    }
    return comparisons;
  }

  Timing time(const CpuProbe& probe) {
    Timing timing;
    std::vector<double> rates;
    std::vector<double> bandwidths;
    const Stopwatch sampling;
    for (int sample = 0;
         sample < kLeastSamples || (sample < kMostSamples && sampling.seconds() < kSamplingSeconds);
         ++sample) {
      move_tensors();
      const BoundCall call = problem_.bind(poisoned_outputs());
      rates.push_back(probe.measure_rate(problem_.operands));
      bandwidths.push_back(probe.flush_caches());
      const Stopwatch stopwatch;
      call.run(context_, workspace());
      timing.samples_us.push_back(1e6 * stopwatch.seconds());
    }
    timing.peak_operations = quantile(rates, 0.5);
    timing.peak_bytes = quantile(bandwidths, 0.5);
    const double unread = problem_.unread_bytes ? problem_.unread_bytes(sizes_) : 0;
    timing.compute_limit_us = 1e6 * problem_.flops(sizes_) / timing.peak_operations;
    timing.memory_limit_us = 1e6 * (tensor_bytes(problem_, sizes_) - unread) / timing.peak_bytes;
    return timing;
  }

 private:
  Workspace workspace() const { return {workspace_.data(), workspace_.size()}; }

  const Tensors& poisoned_outputs() const {
    for (const TensorSpec& output : problem_.outputs) tensors_.at(output.name).poison();
    return tensors_;
  }

  // As the benchmark does, so that nothing can be remembered by its address.
  void move_tensors() {
    constexpr int64_t kStep = 256;
    constexpr int64_t kSteps = HostTensor::kLargestOffset / kStep;
    offset_ = (offset_ + kStep * (1 + random_.below(kSteps))) % (kStep * (kSteps + 1));
    for (auto& [name, tensor] : tensors_) tensor.move_to(offset_);
  }

  Context& context_;
  const Problem& problem_;
  Sizes sizes_;
  Tensors tensors_;
  Random random_;
  std::vector<Expected> expected_;
  Buffer workspace_;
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

bool CaseResult::passed() const {
  return std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Comparison::passed));
}

size_t workspace_size(const Context& context, const Problem& problem, const Sizes& sizes) {
  return problem.bind(allocate(problem, sizes)).workspace_size(context);
}

void require_feasible(const Context& context, const Problem& problem, const Case& which) {
  const Sizes sizes = sizes_of(problem, which);
  const std::string objection = problem.objection ? problem.objection(sizes) : "";
  if (!objection.empty()) fail_argument("{}: {}", problem.name, objection);
  const std::string name = problem.name + " at " + describe(problem, which);
  const double bytes = tensor_bytes(problem, sizes) + problem.reference_bytes(sizes);
  require_memory(name, bytes);  // Before the sizes are used as integers.
  require_memory(name, bytes + static_cast<double>(workspace_size(context, problem, sizes)));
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

CaseResult run_trial(Context& context, const Problem& problem, const Case& which, uint64_t seed,
                     const CpuProbe* probe) {
  Trial trial(context, problem, which, seed);
  trial.run_once();
  CaseResult result{which, trial.compare_outputs(), {}};
  if (probe == nullptr || !result.passed()) return result;
  const Timing timing = trial.time(*probe);
  result.outputs = trial.compare_outputs();  // The timed calls must be right too.
  if (result.passed()) result.timing = timing;
  return result;
}

}  // namespace solkern::bench
