#include "cli/selection.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "core/fail.h"
#include "problems/generate.h"
#include "problems/hard/hard_inputs.h"

namespace solkern::cli {
namespace {

using eval::Case;
using eval::Problem;
using eval::Sizes;

// Commas or spaces separate the axes.
Sizes parse_sizes(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  Sizes sizes;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) fail_argument("--case takes axis=value, got {:?}", word);
    const std::string axis = word.substr(0, equals);
    int64_t value = 0;
    const char* end = word.data() + word.size();
    const auto [parsed_end, error] = std::from_chars(word.data() + equals + 1, end, value);
    if (error != std::errc() || parsed_end != end) {
      fail_argument("--case: {} must be a whole number below 2^63, got {:?}", axis,
                    word.substr(equals + 1));
    }
    if (!sizes.emplace(axis, value).second) fail_argument("--case gives {} twice", axis);
  }
  if (sizes.empty()) fail_argument("--case takes axis=value, got nothing");
  return sizes;
}

// The first axis of `sizes` that the problem lacks, or null.
const std::string* foreign_axis(const Problem& problem, const Sizes& sizes) {
  for (const auto& size : sizes) {
    const auto has_name = [&](const eval::Axis& axis) { return axis.name == size.first; };
    if (std::none_of(problem.axes.begin(), problem.axes.end(), has_name)) return &size.first;
  }
  return nullptr;
}

std::set<std::string> axis_names(std::span<const Problem> problems) {
  std::set<std::string> names;
  for (const Problem& problem : problems) {
    for (const eval::Axis& axis : problem.axes) names.insert(axis.name);
  }
  return names;
}

Case custom_case(const Problem& problem, const Sizes& sizes) {
  if (const std::string* axis = foreign_axis(problem, sizes)) {
    fail_argument("unknown axis {:?}; {} has {}", *axis, problem.name,
                  join(axis_names({&problem, 1})));
  }
  Case which{problem.cases[problem.quick_cases.front()].axes};
  for (size_t i = 0; i < problem.axes.size(); ++i) {
    const eval::Axis& axis = problem.axes[i];
    if (sizes.contains(axis.name)) which.axes[i] = sizes.at(axis.name);
    if (which.axes[i] < axis.least) {
      fail_argument("--case: {} must be at least {}, got {}", axis.name, axis.least, which.axes[i]);
    }
  }
  return which;
}

void add_custom_case(Selection& selection, bool named, const std::string& text) {
  const Sizes sizes = parse_sizes(text);
  bool used = false;
  for (auto& [problem, cases] : selection.problems) {
    if (!named && foreign_axis(*problem, sizes) != nullptr) continue;
    cases.push_back(custom_case(*problem, sizes));
    used = true;
  }
  if (!used) {
    fail_argument("unknown axis in {:?}: no problem has all of these; the axes are {}", text,
                  join(axis_names(eval::problems(selection.suite))));
  }
}

}  // namespace

Case parse_case(const Problem& problem, const std::string& text) {
  return custom_case(problem, parse_sizes(text));
}

void add_seed_option(CLI::App& command, int64_t& seed) {
  command.add_option("--seed", seed, "For the inputs and the sampled rows (default: 0)")
      ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
}

void ProblemOptions::add_to(CLI::App& command) {
  command.add_option("PROBLEM", names_, "Short or benchmark names (default: all of the suite)");
  command
      .add_option("--suite", suite_,
                  "The benchmark's five problems (default), or models' ops at serving sizes")
      ->type_name("benchmark|serving");
}

std::vector<const Problem*> ProblemOptions::select() const {
  std::vector<const Problem*> selected;
  for (const std::string& name : names_) {
    const Problem* problem = &eval::find_problem(name, suite());
    if (std::count(selected.begin(), selected.end(), problem) == 0) selected.push_back(problem);
  }
  if (names_.empty()) {
    for (const Problem& problem : eval::problems(suite())) selected.push_back(&problem);
  }
  return selected;
}

size_t Selection::case_count() const {
  size_t count = 0;
  for (const SelectedProblem& selected : problems) count += selected.cases.size();
  return count;
}

void Selection::add_hard_inputs() {
  for (auto& [problem, cases] : problems) {
    for (const eval::HardInput& input : hard_inputs(*problem)) cases.push_back(input.as_case());
  }
}

void Selection::require_feasible(const Context& context) const {
  for (const auto& [problem, cases] : problems) {
    for (const Case& which : cases) eval::require_feasible(context, *problem, which);
  }
}

void CaseOptions::add_to(CLI::App& command) {
  problems_.add_to(command);
  command.add_flag("--all", all_, "The whole suite, not a few quick cases");
  command.add_option("--case", custom_, "Another size; may be repeated")
      ->type_name("AXIS=VALUE,...")
      ->allow_extra_args(false);
  add_seed_option(command, seed_);
}

Selection CaseOptions::select() const {
  Selection selection{problems_.suite(), {}, seed_};
  for (const Problem* problem : problems_.select()) {
    std::vector<Case>& cases = selection.problems.emplace_back(SelectedProblem{problem, {}}).cases;
    if (all_) {
      cases = problem->cases;
    } else if (custom_.empty()) {
      for (const size_t index : problem->quick_cases) cases.push_back(problem->cases[index]);
    }
  }
  for (const std::string& text : custom_) add_custom_case(selection, problems_.are_named(), text);
  std::erase_if(selection.problems, [](const SelectedProblem& one) { return one.cases.empty(); });
  return selection;
}

}  // namespace solkern::cli
