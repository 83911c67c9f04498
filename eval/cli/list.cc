#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/selection.h"

namespace solkern::cli {
namespace {

using eval::Problem;

bool is_quick(const Problem& problem, size_t index) {
  return std::count(problem.quick_cases.begin(), problem.quick_cases.end(), index) > 0;
}

Json problem_json(const Problem& problem) {
  Json cases = Json::array();
  for (size_t i = 0; i < problem.cases.size(); ++i) {
    const eval::Case& which = problem.cases[i];
    cases.push_back({{"axes", axes_json(problem, which)}, {"quick", is_quick(problem, i)}});
    if (which.b200_baseline_us == 0) continue;
    cases.back().update({{"b200_baseline_us", which.b200_baseline_us},
                         {"b200_speed_of_light_us", which.b200_speed_of_light_us}});
  }
  return {{"name", problem.name}, {"benchmark_name", problem.benchmark_name}, {"cases", cases}};
}

void print_problem(const Problem& problem) {
  fmt::print("{} ({}), {} cases\n", problem.name, problem.benchmark_name, problem.cases.size());
  for (size_t i = 0; i < problem.cases.size(); ++i) {
    fmt::print("  {}{}\n", describe(problem, problem.cases[i]),
               is_quick(problem, i) && problem.quick_cases.size() < problem.cases.size()
                   ? "  (quick)"
                   : "");
  }
}

}  // namespace

void add_list_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand("list", "List the problems and their cases");
  const auto options = std::make_shared<ProblemOptions>();
  options->add_to(*command);
  const CLI::Option* json = command->add_flag("--json", "Print JSON");
  command->callback([=] {
    Json all = Json::array();
    for (const Problem* problem : options->select()) {
      if (json->as<bool>()) {
        all.push_back(problem_json(*problem));
      } else {
        print_problem(*problem);
      }
    }
    if (json->as<bool>()) print_json({{"problems", all}});
  });
}

}  // namespace solkern::cli
