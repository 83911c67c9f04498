// The results of `check` and `bench` as tables.
#pragma once

#include "cli/suite_result.h"
#include "problems/implementation.h"
#include "timing/timer.h"

namespace solkern::cli {

struct Columns {
  bool has_times;
  bool has_solkern;  // Beside a solution's.
};

void print_heading(const Context& context, const std::optional<eval::Protocol>& protocol,
                   const eval::Implementation* solution);
// Rows are printed as they come, so that a long run shows its results early.
void print_table_head(const eval::Problem& problem, Columns columns);
void print_last_row(const SuiteResult& suite);
void print_summary(const std::vector<SuiteResult>& suites, Columns columns);

}  // namespace solkern::cli
