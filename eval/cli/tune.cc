#include <fmt/format.h>

#include <cstdlib>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/progress_line.h"
#include "cli/selection.h"
#include "io/atomic_file.h"
#include "problems/gpu.h"
#include "tuning/tune_case.h"

namespace solkern::cli {
namespace {

struct TuneOptions {
  CaseOptions cases;
  DeviceOptions device;
  std::string output;
};

using Row = cuda::TuningTable::Row;

// It replaces any row for the same call. Each op's rows stay together.
void put_row(cuda::TuningTable& table, const Row& row) {
  std::erase_if(table.rows, [&](const auto& earlier) { return earlier.has_same_call(row); });
  const auto is_later_op = [&](const auto& other) { return other.op > row.op; };
  table.rows.insert(std::find_if(table.rows.begin(), table.rows.end(), is_later_op), row);
}

ExitStatus tune(const TuneOptions& options) {
  const Selection selection = options.cases.select();
  // The search follows no table, and the one named there may be the outdated one to replace.
  unsetenv("SOLKERN_TUNING_TABLE");
  Context context = options.device.make_cuda_context("tune");
  selection.require_feasible(context);
  static_cast<void>(eval::AtomicFile(options.output));  // A bad path fails before the work.
  const std::string& earlier = options.device.tuning_table();
  cuda::TuningTable table = earlier.empty() ? cuda::TuningTable{eval::gpu_of(context)->device.name}
                                            : cuda::TuningTable::read(earlier);
  const auto timer = eval::make_timer(context);
  fmt::print("Tuning on {}\n", describe(context));
  if (eval::is_simulated(context))
    fmt::print("SIMULATED: a rehearsal. The choices say nothing about a GPU.\n");

  std::vector<Row> calls;
  bool all_were_right = true;
  for (const SelectedProblem& selected : selection.problems) {
    const eval::Problem& problem = *selected.problem;
    for (const eval::Case& which : selected.cases) {
      const std::string step =
          fmt::format("[{}/{}] {}", calls.size() + 1, selection.case_count(), problem.name);
      const Row& call = calls.emplace_back(untuned_row(context, problem, which));
      const auto is_same = [&](const Row& other) { return other.has_same_call(call); };
      std::string outcome = "the same call as an earlier case\n";
      if (std::count_if(calls.begin(), calls.end(), is_same) == 1) {
        std::optional<ProgressLine> progress;
        const eval::TunedCase tuned = tune_case(
            context, problem, which, selection.seed, *timer, [&](const std::string& settings) {
              progress.emplace(format_text("{} {}", step, settings));
            });
        if (tuned.search.has_right_plan) put_row(table, tuned.row);
        all_were_right = all_were_right && tuned.search.dropped.empty();
        outcome = tuned.text();
      }
      fmt::print("{} {}: {}", step, describe(problem, which), outcome);
      std::fflush(stdout);
    }
  }

  const std::string text = table.text();
  eval::AtomicFile file(options.output);
  file.write(text.data(), text.size());
  file.commit();
  fmt::print("wrote {} row{} to {}\n", table.rows.size(), table.rows.size() == 1 ? "" : "s",
             options.output);
  return all_were_right ? kPassed : kWrongResult;
}

}  // namespace

void add_tune_command(CLI::App& app, ExitStatus& status) {
  CLI::App* command =
      app.add_subcommand("tune", "Find the fastest settings of the CUDA kernels on this GPU");
  const auto options = std::make_shared<TuneOptions>();
  options->cases.add_to(*command);
  command->add_option("--output", options->output, "The tuning table to write")
      ->type_name("FILE")
      ->required();
  options->device.add_to(*command);
  command->callback([options, &status] { status = tune(*options); });
}

}  // namespace solkern::cli
