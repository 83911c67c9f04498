#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/commands.h"
#include "core/fail.h"
#include "solkern/context.h"

namespace solkern::cli {
namespace {

ExitStatus report(ExitStatus status, std::string message) {
  std::replace(message.begin(), message.end(), '\n', ' ');
  std::fprintf(stderr, "solkern: %s\n", message.c_str());
  return status;
}

ExitStatus parse_and_run(int argc, char** argv) {
  CLI::App app("Checks and times solkern's kernels, or yours, on five problems of SOL-ExecBench.",
               "solkern");
  app.set_version_flag("--version", fmt::format("solkern {}", version()));
  app.require_subcommand(0, 1);
  app.footer(
      "Exit status: 0 passed, 1 a wrong result, a regression or a damaged store, 2 bad usage or "
      "input, 3 a device or system failure.");
  ExitStatus status = kPassed;
  add_info_command(app);
  add_list_command(app);
  add_check_command(app, status);
  add_bench_command(app, status);
  add_tune_command(app, status);
  add_run_command(app);
  add_inputs_command(app);
  add_export_command(app);
  add_runs_command(app, status);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) fail_argument("a command is required; see solkern --help");
  } catch (const CLI::Success& request) {
    app.exit(request);
  }
  if (std::fflush(stdout) != 0) fail_system("cannot write the output: {}", std::strerror(errno));
  return status;
}

}  // namespace
}  // namespace solkern::cli

int main(int argc, char** argv) {
  using namespace solkern::cli;
  // A file-size limit then fails the write, which can be cleaned up, and does not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return parse_and_run(argc, argv);
  } catch (const CLI::Error& error) {
    return report(kBadInput, error.what());
  } catch (const solkern::Error& error) {
    const bool is_bad_input = error.kind() == solkern::ErrorKind::invalid_argument;
    return report(is_bad_input ? kBadInput : kSystemFailure, error.what());
  } catch (const std::bad_alloc&) {
    return report(kSystemFailure, "out of memory");
  } catch (const std::exception& error) {
    return report(kSystemFailure, error.what());
  }
}
