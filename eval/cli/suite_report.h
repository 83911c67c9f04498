// The results of `check` and `bench`, as tables and as JSON.
#pragma once

#include <optional>
#include <vector>

#include "cli/bound_report.h"
#include "cli/json.h"
#include "timing/trial.h"

namespace solkern::cli {

struct SuiteResult {
  const eval::Problem* problem;
  std::vector<eval::CaseResult> cases;

  bool passed() const;
  // The geometric mean of a figure. There is none unless every case was timed.
  std::optional<double> mean(const std::function<double(const eval::Timing&)>& figure) const;
  // Only if every case has a baseline.
  std::optional<eval::SuiteScore> score() const;
  // Only on the simulator, and if every case passed.
  std::optional<SuiteBound> bound() const;
};

void print_heading(const Context& context, const eval::Timer* timer);
// Rows are printed as they come, so that a long run shows its results early.
void print_table_head(const eval::Problem& problem, bool timed);
void print_table_row(const eval::Problem& problem, const eval::CaseResult& result);
void print_summary(const std::vector<SuiteResult>& suites, bool timed);

Json suite_json(const SuiteResult& suite, bool timed);

}  // namespace solkern::cli
