#include "records/recording/problem_manifests.h"

#include <algorithm>
#include <set>

#include "core/dtype.h"
#include "core/text.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

// A shape holds only names, so a size such as 2·hidden becomes a derived axis.
std::string axis_for(const eval::Dimension& size, Json& axes) {
  if (size.times == 1 && size.plus == 0) return std::string(size.name);
  std::string name = format_text("{}_x{}_plus{}", size.name, size.times, size.plus);
  axes[name] = {{"role", "derived"},
                {"type", "integer"},
                {"expression", format_text("{} * {} + {}", size.times, size.name, size.plus)}};
  return name;
}

Json arguments_json(const std::vector<eval::TensorSpec>& specs, Json& axes) {
  Json list;
  for (const eval::TensorSpec& spec : specs) {
    std::string name = spec.name;  // The schema allows only lower case.
    std::transform(name.begin(), name.end(), name.begin(),
                   [](unsigned char c) { return std::tolower(c); });
    Json type = {{"dtype", dtype_name(spec.dtype)}};
    for (const eval::Dimension& size : spec.shape) type["shape"].push_back(axis_for(size, axes));
    list.push_back({{"name", name}, {spec.shape.empty() ? "scalar" : "tensor", type}});
  }
  return list;
}

}  // namespace

std::string_view dtype_name(DType dtype) { return traits_of(dtype).record_name; }

Json case_axes(const eval::Problem& problem, const eval::Case& which) {
  Json axes = Json::object();
  for (size_t i = 0; i < problem.axes.size(); ++i) axes[problem.axes[i].name] = which.axes[i];
  return axes;
}

Json operation_manifest(const eval::Problem& problem) {
  Json axes;
  for (const eval::Axis& axis : problem.axes) {
    axes[axis.name] = {{"role", "variable"}, {"type", "integer"}};
  }
  for (const auto& [name, value] : problem.constants) {
    axes[name] = {{"role", "constant"}, {"type", "integer"}, {"value", value}};
  }
  for (const eval::DerivedSize& size : problem.derived) {
    axes[size.name] = {{"role", "derived"}, {"type", "integer"}, {"expression", size.expression}};
  }
  std::string family = problem.name;
  std::replace(family.begin(), family.end(), '_', '-');
  Json spec = {{"family", family},
               {"inputs", arguments_json(problem.inputs, axes)},
               {"outputs", arguments_json(problem.outputs, axes)},
               {"semantics", {{"mutation", "destination"}, {"determinism", "deterministic"}}}};
  spec["axes"] = axes;
  return make_manifest("OperationSpec", "solkern-" + family, problem.benchmark_name, spec);
}

Json workload_manifest(const eval::Problem& problem, std::span<const eval::CaseResult> results) {
  std::multiset<std::vector<int64_t>> sorted;
  for (const eval::CaseResult& result : results) sorted.insert(result.which.axes);
  Json cases;
  for (const std::vector<int64_t>& axes : sorted) {
    cases.push_back(
        {{"externalId", describe(problem, {axes})}, {"axes", case_axes(problem, {axes})}});
  }
  const std::string rule = format_text(
      "In every output, 99% of the elements have |x - ref| <= {} + {} |ref|, and the relative L2 "
      "error is at most {}.",
      problem.tolerance.atol, problem.tolerance.rtol, problem.tolerance.l2);
  return make_manifest("WorkloadSuite", "solkern-" + problem.name, problem.benchmark_name,
                       {{"operationSpecDigest", digest_of_manifest(operation_manifest(problem))},
                        {"cases", cases},
                        {"correctness", {{"comparator", kComparator}, {"description", rule}}},
                        {"aggregation", {{"metric", "latency"}, {"statistic", "geometric_mean"}}}});
}

}  // namespace solkern::records
