#include "cli/commands.h"

namespace solkern::cli {

void add_runs_command(CLI::App& app, ExitStatus& status) {
  CLI::App& runs = *app.add_subcommand("runs", "Keep, verify, rank and compare recorded runs");
  runs.require_subcommand(1);
  add_runs_import_command(runs);
  add_runs_list_command(runs);
  add_runs_show_command(runs);
  add_runs_compare_command(runs, status);
  add_runs_verify_command(runs, status);
  add_runs_attest_command(runs);
  add_runs_cite_command(runs);
  add_runs_report_command(runs);
}

}  // namespace solkern::cli
