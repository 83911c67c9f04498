// Which problems and cases a command line asks for.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "problems/problem.h"

namespace solkern::cli {

// "axis=value,...". An axis that it leaves out is as in the first quick case.
eval::Case parse_case(const eval::Problem& problem, const std::string& text);
void add_seed_option(CLI::App& command, int64_t& seed);

// PROBLEM... and --suite
class ProblemOptions {
 public:
  void add_to(CLI::App& command);

  eval::Suite suite() const { return eval::find_suite(suite_); }
  bool are_named() const { return !names_.empty(); }
  // With no name given, every problem of the suite.
  std::vector<const eval::Problem*> select() const;

 private:
  std::vector<std::string> names_;
  std::string suite_ = "benchmark";
};

struct SelectedProblem {
  const eval::Problem* problem;
  std::vector<eval::Case> cases;
};

struct Selection {
  eval::Suite suite;
  std::vector<SelectedProblem> problems;
  int64_t seed;

  size_t case_count() const;
  void add_hard_inputs();
  // Throws, before anything has run, unless every case is valid and fits in memory.
  void require_feasible(const Context& context) const;
};

// PROBLEM..., --suite, --all, --case and --seed
class CaseOptions {
 public:
  void add_to(CLI::App& command);
  // An axis that a --case leaves out is as in the first quick case. With no problem named, a --case
  // applies to those that have all its axes.
  Selection select() const;

 private:
  ProblemOptions problems_;
  bool all_ = false;
  std::vector<std::string> custom_;
  int64_t seed_ = 0;
};

}  // namespace solkern::cli
