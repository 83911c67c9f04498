// `bench` is `check` with timing.
#include <fmt/format.h>

#include "cli/bound_report.h"
#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/progress_line.h"
#include "cli/selection.h"
#include "cli/store_option.h"
#include "cli/suite_report.h"
#include "core/fail.h"
#include "problems/gpu.h"
#include "records/recording/recording.h"
#include "timing/baseline.h"

namespace solkern::cli {
namespace {

struct SuiteOptions {
  CaseOptions cases;
  int64_t sampled_blocks = 0;
  bool json = false;
  bool sweep = false;
  bool record = false;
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

ExitStatus run_suites(const SuiteOptions& options, bool timed) {
  const Selection selection = options.cases.select();
  Context context = options.device.make_context();
  if (options.sweep && eval::gpu_of(context) == nullptr) {
    fail_argument("--sweep is for the CUDA kernels, not the CPU's");
  }
  if (options.sampled_blocks > 0 && !eval::is_simulated(context)) {
    fail_argument("--sample-blocks is for the simulated GPU of solkern-sim");
  }
  const auto baseline = read_baseline(options.baseline, context, selection);
  selection.require_feasible(context);
  if (options.sampled_blocks > 0) {
    report_estimated_bounds(context, selection, options.sampled_blocks, options.json);
    return kPassed;
  }
  std::optional<records::Store> store;
  if (options.record) records::require_recordable(context, store.emplace(options.store.open()));
  const auto timer = timed ? eval::make_timer(context) : nullptr;
  if (!options.json) print_heading(context, timer.get());

  size_t started = 0;
  const auto run_case = [&](const eval::Problem& problem, const eval::Case& which) {
    const ProgressLine progress(fmt::format("[{}/{}] {} {}", ++started, selection.case_count(),
                                            problem.name, describe(problem, which)));
    eval::CaseResult result =
        run_trial(context, problem, which,
                  {static_cast<uint64_t>(selection.seed), timer.get(), options.sweep});
    const auto theirs = baseline ? baseline->latency_us(problem, which) : std::nullopt;
    if (baseline) {
      result.score.reset();
      result.is_scored_on_b200 = false;
    }
    if (theirs && result.timing)
      result.score = {result.timing->latency_us(), *theirs, result.timing->limit_us()};
    return result;
  };
  std::vector<SuiteResult> results;
  Json json = machine_json(context);
  json["seed"] = selection.seed;
  json["suite"] = suite_name(selection.suite);
  if (timed) json["timer"] = timer->protocol().timer;
  bool passed = true;
  for (const SelectedProblem& suite : selection.problems) {
    SuiteResult& result = results.emplace_back(SuiteResult{suite.problem, {}});
    if (!options.json) print_table_head(*suite.problem, timed);
    for (const eval::Case& which : suite.cases) {
      result.cases.push_back(run_case(*suite.problem, which));
      if (!options.json) print_table_row(*suite.problem, result.cases.back());
    }
    json["problems"].push_back(suite_json(result, timed));
    if (store) {
      const std::string digest =
          record_benchmark(*store, {context, *suite.problem, result.cases, timer->protocol(),
                                    selection.seed, records::built_revision()});
      json["problems"].back()["digest"] = digest;
      if (!options.json) fmt::print("  recorded as {}\n", digest);
    }
    passed = passed && result.passed();
  }
  if (options.json) {
    print_json(json);
  } else {
    print_summary(results, timed);
  }
  return passed ? kPassed : kWrongResult;
}

void add_options(CLI::App& command, bool timed, ExitStatus& status) {
  const auto options = std::make_shared<SuiteOptions>();
  options->cases.add_to(command);
  CLI::Option* sweep =
      command.add_flag("--sweep", options->sweep, "Also every other setting of the CUDA kernels");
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
        ->excludes(sweep, record, baseline);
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
