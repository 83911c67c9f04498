// `bench` is `check` with timing.
#include <fmt/format.h>

#include "cli/bound_report.h"
#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/progress_line.h"
#include "cli/recorder.h"
#include "cli/selection.h"
#include "cli/store_option.h"
#include "cli/suite_json.h"
#include "cli/suite_report.h"
#include "core/fail.h"
#include "problems/gpu.h"
#include "solutions/remote_solution.h"
#include "timing/baseline.h"

namespace solkern::cli {
namespace {

struct SuiteOptions {
  CaseOptions cases;
  int64_t sampled_blocks = 0;
  bool json = false;
  bool sweep = false;
  bool record = false;
  bool hard = false;
  solutions::SolutionOptions solution;
  std::string baseline;
  StoreOption store;
  DeviceOptions device;
};

std::optional<eval::Baseline> read_baseline(const std::string& path, const Context& context,
                                            const Selection& selection) {
  if (path.empty()) return std::nullopt;
  eval::Baseline baseline(path, context.device().kind);
  for (const auto& [problem, cases] : selection.problems) {
    for (const eval::Case& which : cases) {
      if (baseline.latency_us(*problem, which)) return baseline;
    }
  }
  fail_argument("the baseline {:?} has a time for none of the chosen cases", path);
}

// Runs cases through our kernels in this process, or through a solution in another.
class CaseRunner {
 public:
  CaseRunner(const SuiteOptions& options, const Selection& selection, Context& context, bool timed)
      : context_(context), trial_{static_cast<uint64_t>(selection.seed), nullptr, options.sweep} {
    if (options.solution.is_given()) {
      solution_.emplace(options.solution,
                        solutions::LoadRequest{suite_name(selection.suite),
                                               selection.problems.front().problem->name,
                                               options.device.choose(), trial_.seed, timed});
      if (const auto& loaded = solution_->loaded()) {
        protocol = loaded->protocol;
        implementation = loaded->implementation;
      }
    } else if (timed) {
      timer_ = eval::make_timer(context);
      trial_.timer = timer_.get();
      protocol = timer_->protocol();
    }
  }

  eval::CaseResult run(const eval::Problem& problem, const eval::Case& which) {
    return solution_ ? solution_->run(which) : run_trial(context_, problem, which, trial_);
  }

  void finish(const Json& report) const {
    if (solution_) solution_->send_report(report.dump());
  }

  // A solution that did not build has neither.
  std::optional<eval::Protocol> protocol;
  std::optional<eval::Implementation> implementation;

 private:
  Context& context_;
  eval::TrialOptions trial_;
  std::unique_ptr<eval::Timer> timer_;
  std::optional<solutions::RemoteSolution> solution_;
};

void require_compatible(const SuiteOptions& options, const Selection& selection,
                        const Context& context) {
  if (options.sweep && eval::gpu_of(context) == nullptr)
    fail_argument("--sweep is for the CUDA kernels, not the CPU's");
  if (options.sampled_blocks > 0 && !eval::is_simulated(context))
    fail_argument("--sample-blocks is for the simulated GPU of solkern-sim");
  if (!options.solution.is_given()) return;
  if (selection.problems.size() != 1) fail_argument("--solution needs exactly one PROBLEM");
  if (eval::is_simulated(context)) fail_argument("a solution cannot run on the simulated GPU");
}

void score_against(const eval::Baseline& baseline, const eval::Problem& problem,
                   eval::CaseResult& result) {
  result.score.reset();
  result.is_scored_on_b200 = false;
  const auto theirs = baseline.latency_us(problem, result.which);
  if (theirs && result.timing)
    result.score = {result.timing->latency_us(), *theirs, result.timing->limit_us()};
}

ExitStatus run_suites(const SuiteOptions& options, bool timed) {
  Selection selection = options.cases.select();
  if (options.hard) selection.add_hard_inputs();
  Context context = options.device.make_context();
  require_compatible(options, selection, context);
  const auto baseline = read_baseline(options.baseline, context, selection);
  selection.require_feasible(context);
  if (options.sampled_blocks > 0) {
    report_estimated_bounds(context, selection, options.sampled_blocks, options.json);
    return kPassed;
  }
  std::optional<Recorder> recorder;
  if (options.record) recorder.emplace(options.store.open(), context);
  CaseRunner runner(options, selection, context, timed);
  const eval::Implementation* solution = runner.implementation ? &*runner.implementation : nullptr;
  if (recorder && solution != nullptr && solution->source_digest.empty())
    fail_argument("a run is recorded with the digest of its source, and that of {} cannot be found",
                  solution->name);
  const Columns columns{timed, timed && options.solution.is_given()};
  if (!options.json) print_heading(context, runner.protocol, solution);

  std::vector<SuiteResult> results;
  Json json = machine_json(context);
  json["seed"] = selection.seed;
  json["suite"] = suite_name(selection.suite);
  if (runner.protocol) json["timer"] = runner.protocol->timer;
  if (solution != nullptr) json["solution"] = solution_json(*solution);
  size_t started = 0;
  for (const auto& [problem, cases] : selection.problems) {
    SuiteResult& suite = results.emplace_back(SuiteResult{problem, {}});
    if (!options.json) print_table_head(*problem, columns);
    for (const eval::Case& which : cases) {
      {
        const ProgressLine progress(fmt::format("[{}/{}] {} {}", ++started, selection.case_count(),
                                                problem->name, describe(*problem, which)));
        suite.cases.push_back(runner.run(*problem, which));
      }
      if (baseline) score_against(*baseline, *problem, suite.cases.back());
      if (!options.json) print_last_row(suite);
    }
    json["problems"].push_back(suite_json(suite, timed));
    if (!recorder || !runner.protocol) continue;
    const std::string outcome =
        recorder->record({context, *problem, suite.cases, *runner.protocol, selection.seed,
                          records::built_revision(), solution},
                         json["problems"].back());
    if (!options.json) fmt::print("  {}\n", outcome);
  }
  if (options.json) {
    print_json(json);
  } else {
    print_summary(results, columns);
  }
  std::fflush(stdout);
  if (recorder) recorder->require_all_recorded();
  runner.finish(json);
  return std::all_of(results.begin(), results.end(), std::mem_fn(&SuiteResult::passed))
             ? kPassed
             : kWrongResult;
}

void add_options(CLI::App& command, bool timed, ExitStatus& status) {
  const auto options = std::make_shared<SuiteOptions>();
  options->cases.add_to(command);
  CLI::Option* sweep =
      command.add_flag("--sweep", options->sweep, "Also every other setting of the CUDA kernels");
  CLI::Option* solution =
      command
          .add_option(
              "--solution", options->solution.solution,
              "Judge your kernel in place of solkern's. It is code, and runs with your rights.")
          ->type_name("FILE.py::FUNCTION|FILE.json")
          ->check([](const std::string& value) { return value.empty() ? "it is empty" : ""; })
          ->excludes(sweep);
  command
      .add_option("--time-limit", options->solution.time_limit,
                  "For building the solution, and for each case (default: 600)")
      ->check(CLI::Range(0.001, 1e9).description(""))
      ->type_name("SECONDS")
      ->needs(solution);
  command.add_option("--solution-socket", options->solution.socket)
      ->group("");  // For solkern.problems.
  if (!timed)
    command.add_flag("--hard", options->hard, "Also the inputs that break known shortcuts");
  if (timed) {
    CLI::Option* baseline = command
                                .add_option("--baseline", options->baseline,
                                            "Score against the JSON of benchmarks/peers.py")
                                ->type_name("FILE");
    CLI::Option* record =
        command.add_flag("--record", options->record, "Store each problem's result as a run");
    record->excludes(sweep);
    options->store.add_to(command)->needs(record);
    command
        .add_option(
            "--sample-blocks", options->sampled_blocks,
            "In the simulator, only estimate the lower bounds, from N blocks of each launch")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
        ->type_name("N")
        ->excludes(sweep, record, baseline, solution);
  }
  command.add_flag("--json", options->json, "Print JSON");
  options->device.add_to(command);
  command.callback([options, timed, &status] { status = run_suites(*options, timed); });
}

}  // namespace

void add_check_command(CLI::App& app, ExitStatus& status) {
  add_options(*app.add_subcommand("check", "Compare the kernels with the float64 reference"),
              /*timed=*/false, status);
}

void add_bench_command(CLI::App& app, ExitStatus& status) {
  add_options(*app.add_subcommand("bench",
                                  "Check the kernels, then time them against this machine's limit"),
              /*timed=*/true, status);
}

}  // namespace solkern::cli
