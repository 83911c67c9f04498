// Which problems and cases a command line asks for.
#pragma once

#include <string>
#include <vector>

#include "problems/problem.h"

namespace solkern::cli {

struct Suite {
  const eval::Problem* problem;
  std::vector<eval::Case> cases;
};

// No names means all of them.
std::vector<const eval::Problem*> select_problems(const std::vector<std::string>& names);

// Each of `custom` is "axis=value,...". An axis that it leaves out is as in the first quick case.
// With no problem named, it applies to those that have all its axes.
std::vector<Suite> select_suites(const std::vector<std::string>& names, bool all,
                                 const std::vector<std::string>& custom);

}  // namespace solkern::cli
