#include "cli/bound_report.h"

#include <fmt/format.h>

#include <cmath>

#include "cli/device_options.h"
#include "timing/trial.h"

namespace solkern::cli {
namespace {

// "scan<128>" of "void solkern::cuda::(anonymous namespace)::scan<128>(Params)"
std::string kernel_name(std::string signature) {
  for (const std::string_view noise : {"(anonymous namespace)::", "solkern::", "cuda::", "void "}) {
    for (size_t at = 0; (at = signature.find(noise, at)) != std::string::npos;) {
      signature.erase(at, noise.size());
    }
  }
  const size_t template_end = signature.rfind(">(");
  return signature.substr(
      0, template_end != std::string::npos ? template_end + 1 : signature.find('('));
}

Json launch_json(const ptxsim::LaunchBound& launch) {
  Json json = {{"kernel", kernel_name(launch.kernel)},
               {"floor_us", launch.units.front().microseconds},
               {"unit", launch.units.front().unit},
               {"blocks", launch.blocks},
               {"blocks_run", launch.blocks_run},
               {"registers", launch.registers ? Json(*launch.registers) : Json()},
               {"warps_per_scheduler", launch.resident_warps},
               {"independent", launch.is_independent},
               {"ptx_instructions", launch.ptx_instructions},
               {"ptx_issue_us", launch.ptx_issue_us}};
  for (const auto& [unit, microseconds] : launch.units) json["unit_floors_us"][unit] = microseconds;
  return json;
}

}  // namespace

SuiteBound::SuiteBound(std::span<const ptxsim::Bound> cases) {
  double logs = 0;
  for (const ptxsim::Bound& bound : cases) {
    logs += std::log(bound.microseconds);
    is_estimate = is_estimate || eval::is_estimate(bound);
  }
  microseconds = std::exp(logs / static_cast<double>(cases.size()));
}

std::string SuiteBound::text() const {
  return fmt::format("{}lower bound {}", is_estimate ? "estimated " : "",
                     eval::duration_text(microseconds));
}

Json SuiteBound::json() const {
  return {{is_estimate ? "floor_estimate_us" : "floor_us", microseconds}};
}

void print_bound(const ptxsim::Bound& bound) {
  fmt::print("    {}, not a time\n", SuiteBound({&bound, 1}).text());
  fmt::print("      {:>9}  {:<17} {:>7} {:>6} {:>9}  kernel\n", "bound", "busiest unit", "blocks",
             "warps", "PTX issue");
  for (const ptxsim::LaunchBound& launch : bound.launches) {
    fmt::print("      {:>9}  {:<17} {:>7} {:>6} {:>9}  {:.48}{}\n",
               eval::duration_text(launch.units.front().microseconds), launch.units.front().unit,
               launch.blocks,
               fmt::format("{}{}", launch.registers ? "" : "<=", launch.resident_warps),
               eval::duration_text(launch.ptx_issue_us), kernel_name(launch.kernel),
               launch.is_independent ? ", beside earlier launches" : "");
  }
}

void print_bound_notes() {
  fmt::print(
      "A bound is no time: it adds a first launch to each launch's busiest unit, and leaves out "
      "every wait.\nWarps are those resident for each scheduler. The issue of PTX instructions is "
      "not counted in the bound.\n");
}

Json bound_json(const ptxsim::Bound& bound) {
  Json json = SuiteBound({&bound, 1}).json();
  json["launches"] = Json::array();
  for (const ptxsim::LaunchBound& launch : bound.launches) {
    json["launches"].push_back(launch_json(launch));
  }
  return json;
}

void report_estimated_bounds(Context& context, const Selection& selection, int64_t sampled_blocks,
                             bool as_json) {
  Json json = machine_json(context);
  json.update({{"seed", selection.seed}, {"suite", suite_name(selection.suite)}});
  if (!as_json) fmt::print("solkern {} on {}\n", version(), describe(context));
  for (const auto& [problem, cases] : selection.problems) {
    if (!as_json) fmt::print("\n{}\n", problem->name);
    std::vector<ptxsim::Bound> bounds;
    Json of_problem = {{"name", problem->name}};
    for (const eval::Case& which : cases) {
      bounds.push_back(estimate_bound(context, *problem, which, selection.seed, sampled_blocks));
      of_problem["cases"].push_back({{"axes", axes_json(*problem, which)}});
      of_problem["cases"].back().update(bound_json(bounds.back()));
      if (as_json) continue;
      fmt::print("  {}\n", describe(*problem, which));
      print_bound(bounds.back());
      std::fflush(stdout);
    }
    const SuiteBound mean(bounds);
    of_problem.update(mean.json());
    json["problems"].push_back(of_problem);
    if (!as_json) fmt::print("  geometric mean: {}\n", mean.text());
  }
  if (as_json) return print_json(json);
  fmt::print(
      "\nNothing was checked or timed. An estimate takes the blocks that did not run to be like "
      "those that did.\n");
  print_bound_notes();
}

}  // namespace solkern::cli
