#include "problems/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/fail.h"
#include "io/excerpt.h"
#include "problems/problems.h"
#include "problems/serving/serving.h"

namespace solkern::eval {

namespace {

// The serving suite has few cases, so every one counts as quick.
std::vector<Problem> serving_problems() {
  std::vector<Problem> all = {
      serving::delta_rule(),    serving::delta_step(), serving::delta_drafts(),
      serving::ssd_scan(),      serving::ssd_step(),   serving::ssd_drafts(),
      serving::causal_conv1d(), serving::mla_decode(), serving::mla_drafts(),
      serving::mla_float8(),    serving::gated_mlp(),  serving::transformer_block(),
      serving::ssd_diagonal()};
  for (Problem& problem : all) {
    problem.benchmark_name = "serving_" + problem.name;
    problem.quick_cases.resize(problem.cases.size());
    std::iota(problem.quick_cases.begin(), problem.quick_cases.end(), 0);
  }
  return all;
}

}  // namespace

double Dimension::in(const Sizes& sizes) const {
  return static_cast<double>(times) * size(sizes, std::string(name)) + static_cast<double>(plus);
}

RowFill normal(double deviation) {
  return [=](Random& random, reference::Row row) {
    for (double& value : row) value = deviation * random.normal();
  };
}

RowFill weight(double gain) {
  return [=](Random& random, reference::Row row) {
    const double deviation = gain / std::sqrt(row.size());
    for (double& value : row) value = deviation * random.normal();
  };
}

RowFill uniform(double low, double high) {
  return [=](Random& random, reference::Row row) {
    for (double& value : row) value = random.uniform(low, high);
  };
}

RowFill constant(double value) {
  return [=](Random&, reference::Row row) { std::fill(row.begin(), row.end(), value); };
}

const char* suite_name(Suite suite) { return suite == Suite::serving ? "serving" : "benchmark"; }

Suite find_suite(std::string_view name) {
  for (const Suite suite : {Suite::benchmark, Suite::serving}) {
    if (name == suite_name(suite)) return suite;
  }
  fail_argument("unknown suite {}; the suites are benchmark, serving", excerpt(name));
}

std::span<const Problem> problems(Suite suite) {
  static const std::vector<Problem> benchmark = {gated_delta_rule_problem(), ssd_diagonal_problem(),
                                                 mla_decode_problem(), gated_mlp_problem(),
                                                 transformer_block_problem()};
  static const std::vector<Problem> serving = serving_problems();
  return suite == Suite::serving ? serving : benchmark;
}

const Problem& find_problem(std::string_view name, Suite suite) {
  std::string known;
  for (const Problem& problem : problems(suite)) {
    if (name == problem.name || name == problem.benchmark_name) return problem;
    known += (known.empty() ? "" : ", ") + problem.name;
  }
  fail_argument("unknown problem {}; the problems {}are {}", excerpt(name),
                suite == Suite::serving ? "of the serving suite " : "", known);
}

Sizes sizes_of(const Problem& problem, const Case& one_case) {
  Sizes sizes = problem.constants;
  for (size_t i = 0; i < problem.axes.size(); ++i) sizes[problem.axes[i].name] = one_case.axes[i];
  for (const DerivedSize& derived :
       problem.derived) {  // A clamped size fits no memory, so it is refused.
    sizes[derived.name] = static_cast<int64_t>(std::min(derived.value(sizes), 0x1p62));
  }
  return sizes;
}

std::string describe(const Problem& problem, const Case& one_case) {
  std::string text;
  for (size_t i = 0; i < problem.axes.size(); ++i) {
    text += format_text("{}{}={}", i > 0 ? "," : "", problem.axes[i].name, one_case.axes[i]);
  }
  return text;
}

Extents shape_of(const TensorSpec& spec, const Sizes& sizes) {
  std::vector<int64_t> shape;
  shape.reserve(spec.shape.size());
  for (const Dimension& axis : spec.shape) {
    shape.push_back(axis.times * sizes.find(axis.name)->second + axis.plus);
  }
  return Extents(shape);
}

double tensor_bytes(const Problem& problem, const Sizes& sizes) {
  double total = 0;
  for (const auto* specs : {&problem.inputs, &problem.outputs}) {
    for (const TensorSpec& spec : *specs) {
      auto bytes = static_cast<double>(size_of(spec.dtype));
      for (const Dimension& axis : spec.shape) bytes *= axis.in(sizes);
      total += bytes;
    }
  }
  return total;
}

float scalar(const Views& tensors, const std::string& name) {
  return static_cast<float>(reference::read_element(tensors.at(name), {}));
}

std::vector<int64_t> undecayed_tokens(reference::ConstRow log_steps) {
  const double smallest = std::log(std::numeric_limits<float>::min());
  std::vector<int64_t> counts(log_steps.size(), 1);
  for (int64_t i = 0; i < std::ssize(log_steps); ++i) {
    double log_decay = 0;
    for (int64_t j = i; j > 0; --j) {
      log_decay += log_steps[j];
      if (log_decay >= smallest) ++counts[i];
    }
  }
  return counts;
}

Expected expect_items(std::span<const int64_t> items,
                      const std::function<reference::Array(int64_t)>& reference_of_item) {
  Expected expected;
  for (const int64_t item : items) {
    const reference::Array values = reference_of_item(item);
    const std::vector<int64_t> rows = reference::consecutive(item * values.rows(), values.rows());
    expected.rows.insert(expected.rows.end(), rows.begin(), rows.end());
    expected.values.append(values);
  }
  return expected;
}

}  // namespace solkern::eval
