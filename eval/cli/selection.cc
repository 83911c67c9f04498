#include "cli/selection.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "core/fail.h"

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

void add_custom_case(std::vector<Suite>& suites, bool named, const std::string& text) {
  const Sizes sizes = parse_sizes(text);
  bool used = false;
  for (Suite& suite : suites) {
    if (!named && foreign_axis(*suite.problem, sizes) != nullptr) continue;
    suite.cases.push_back(custom_case(*suite.problem, sizes));
    used = true;
  }
  if (!used) {
    fail_argument("unknown axis in {:?}: no problem has all of these; the axes are {}", text,
                  join(axis_names(eval::problems())));
  }
}

}  // namespace

std::vector<const Problem*> select_problems(const std::vector<std::string>& names) {
  std::vector<const Problem*> selected;
  for (const std::string& name : names) {
    const Problem* problem = &eval::find_problem(name);
    if (std::count(selected.begin(), selected.end(), problem) == 0) selected.push_back(problem);
  }
  if (names.empty()) {
    for (const Problem& problem : eval::problems()) selected.push_back(&problem);
  }
  return selected;
}

std::vector<Suite> select_suites(const std::vector<std::string>& names, bool all,
                                 const std::vector<std::string>& custom) {
  std::vector<Suite> suites;
  for (const Problem* problem : select_problems(names)) {
    Suite& suite = suites.emplace_back(Suite{problem, {}});
    if (all) {
      suite.cases = problem->cases;
    } else if (custom.empty()) {
      for (const size_t index : problem->quick_cases) suite.cases.push_back(problem->cases[index]);
    }
  }
  for (const std::string& text : custom) add_custom_case(suites, !names.empty(), text);
  std::erase_if(suites, [](const Suite& suite) { return suite.cases.empty(); });
  return suites;
}

}  // namespace solkern::cli
