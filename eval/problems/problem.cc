#include "problems/problem.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "io/excerpt.h"
#include "problems/problems.h"

namespace solkern::eval {

RowFill normal() {
  return [](Random& random, reference::Row row) {
    for (double& value : row) value = random.normal();
  };
}

RowFill weight() {
  return [](Random& random, reference::Row row) {
    const double deviation = 1 / std::sqrt(row.size());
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

std::span<const Problem> problems() {
  static const std::vector<Problem> all = {gated_delta_rule_problem(), ssd_diagonal_problem(),
                                           mla_decode_problem(), gated_mlp_problem(),
                                           transformer_block_problem()};
  return all;
}

const Problem& find_problem(std::string_view name) {
  std::string known;
  for (const Problem& problem : problems()) {
    if (name == problem.name || name == problem.benchmark_name) return problem;
    known += (known.empty() ? "" : ", ") + problem.name;
  }
  fail_argument("unknown problem {}; the problems are {}", excerpt(name), known);
}

Sizes sizes_of(const Problem& problem, const Case& one_case) {
  Sizes sizes = problem.constants;
  for (size_t i = 0; i < problem.axes.size(); ++i) sizes[problem.axes[i].name] = one_case.axes[i];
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
      for (const Dimension& axis : spec.shape) {
        bytes *= static_cast<double>(axis.times) * size(sizes, std::string(axis.name)) +
                 static_cast<double>(axis.plus);
      }
      total += bytes;
    }
  }
  return total;
}

float scalar(const Views& tensors, const std::string& name) {
  return static_cast<float>(reference::read_element(tensors.at(name), {}));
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
