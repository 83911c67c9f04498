#pragma once

#include <CLI/CLI.hpp>

namespace solkern::cli {

enum ExitStatus { kPassed = 0, kWrongResult = 1, kBadInput = 2, kSystemFailure = 3 };

// Each adds a subcommand, which runs while the command line is parsed.
void add_info_command(CLI::App& app);
void add_list_command(CLI::App& app);
void add_check_command(CLI::App& app, ExitStatus& status);
void add_bench_command(CLI::App& app, ExitStatus& status);
void add_tune_command(CLI::App& app, ExitStatus& status);
void add_run_command(CLI::App& app);
void add_inputs_command(CLI::App& app);
void add_export_command(CLI::App& app);
void add_runs_command(CLI::App& app, ExitStatus& status);

void add_runs_import_command(CLI::App& runs);
void add_runs_list_command(CLI::App& runs);
void add_runs_show_command(CLI::App& runs);
void add_runs_compare_command(CLI::App& runs, ExitStatus& status);
void add_runs_verify_command(CLI::App& runs, ExitStatus& status);
void add_runs_attest_command(CLI::App& runs);
void add_runs_cite_command(CLI::App& runs);
void add_runs_report_command(CLI::App& runs);

}  // namespace solkern::cli
