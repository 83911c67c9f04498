#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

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

std::vector<std::string> settings_of(const Row& row) {
  std::vector<std::string> settings;
  std::istringstream text(row.settings);
  for (std::string setting; std::getline(text, setting, ',');) settings.push_back(setting);
  return settings;
}

class Tuner {
 public:
  Tuner(Context& context, const Selection& selection, cuda::TuningTable& table)
      : context_(context), selection_(selection), table_(table) {}

  // Returns whether every plan was right.
  bool run() {
    for (const SelectedProblem& selected : selection_.problems) {
      cuda::Tuning& tuning = eval::gpu_of(context_)->tuning;
      const cuda::Tuning original = tuning;
      const std::vector<std::string> shared = choose_shared_settings(selected);
      tuning.force(join(shared, ","));
      for (const eval::Case& which : selected.cases) tune(*selected.problem, which, shared);
      tuning = original;
    }
    return all_were_right_;
  }

 private:
  std::vector<std::string> choose_shared_settings(const SelectedProblem& selected) {
    const eval::Problem& problem = *selected.problem;
    std::vector<Row> calls;
    for (const eval::Case& which : selected.cases)
      calls.push_back(untuned_row(context_, problem, which));
    const cuda::CallShape shape = eval::gpu_of(context_)->tuning.shape();
    if (calls.empty() || !shape.is_batch_invariant) return {};

    // A row that stays in the table has made the choice already.
    for (const Row& row : table_.rows) {
      const auto replaces = [&](const Row& call) { return call.has_same_call(row); };
      if (row.op != calls[0].op || row.dtype != shape.dtype || std::ranges::any_of(calls, replaces))
        continue;
      std::vector<std::string> shared = settings_of(row);
      std::erase_if(shared, [&](const auto& one) { return !eval::is_shared_by_rows(shape, one); });
      return shared;
    }

    eval::SharedSettingsSearch search;
    for (const eval::Case& which : selected.cases) {
      std::optional<ProgressLine> progress;
      compare_shared_settings(search, context_, problem, which, selection_.seed, *timer_,
                              [&](const std::string& settings) {
                                progress.emplace(format_text("{} {}", problem.name, settings));
                              });
    }
    std::vector<std::string> shared = search.choices();
    if (!shared.empty()) fmt::print("{}: {} for all cases\n", problem.name, join(shared, ","));
    fmt::print("{}", eval::dropped_plans_text(search.dropped()));
    all_were_right_ = all_were_right_ && search.dropped().empty();
    return shared;
  }

  void tune(const eval::Problem& problem, const eval::Case& which,
            std::vector<std::string> settings) {
    const std::string step =
        fmt::format("[{}/{}] {}", calls_.size() + 1, selection_.case_count(), problem.name);
    const Row& call = calls_.emplace_back(untuned_row(context_, problem, which));
    const auto is_same = [&](const Row& other) { return other.has_same_call(call); };
    std::string outcome = "the same call as an earlier case\n";
    if (std::ranges::count_if(calls_, is_same) == 1) {
      std::optional<ProgressLine> progress;
      eval::TunedCase tuned = tune_case(context_, problem, which, selection_.seed, *timer_,
                                        [&](const std::string& measured) {
                                          progress.emplace(format_text("{} {}", step, measured));
                                        });
      if (!tuned.row.settings.empty()) settings.push_back(tuned.row.settings);
      tuned.row.settings = join(settings, ",");
      if (tuned.search.has_right_plan) put_row(table_, tuned.row);
      all_were_right_ = all_were_right_ && tuned.search.dropped.empty();
      outcome = tuned.text();
    }
    fmt::print("{} {}: {}", step, describe(problem, which), outcome);
    std::fflush(stdout);
  }

  Context& context_;
  const Selection& selection_;
  cuda::TuningTable& table_;
  std::unique_ptr<eval::Timer> timer_ = eval::make_timer(context_);
  std::vector<Row> calls_;
  bool all_were_right_ = true;
};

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
  fmt::print("Tuning on {}\n", describe(context));
  if (eval::is_simulated(context))
    fmt::print("SIMULATED: a rehearsal. The choices say nothing about a GPU.\n");

  const bool all_were_right = Tuner(context, selection, table).run();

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
