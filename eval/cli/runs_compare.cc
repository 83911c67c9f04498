#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "core/fail.h"
#include "records/report/comparison.h"

namespace solkern::cli {
namespace {

struct CompareOptions {
  std::string run;
  std::optional<std::string> other;
  std::optional<double> percent;
};

ExitStatus compare_runs(records::Store& store, const CompareOptions& options, bool as_json) {
  if (options.percent && !(*options.percent >= 0 && std::isfinite(*options.percent))) {
    fail_argument("--fail-if-slower must be a percentage of 0 or more, got {}", *options.percent);
  }
  const records::Ranking ranking = rank_store(store);
  const records::Details run(store, ranking, find_run(store, ranking, options.run));
  const records::Details other(
      store, ranking, options.other ? find_run(store, ranking, *options.other) : run.group.front());
  const records::RunComparison comparison(run, other);
  const bool is_regression = options.percent && comparison.is_regression(*options.percent);
  if (as_json) {
    records::Json json = comparison.json();
    if (options.percent) json["regression"] = is_regression;
    print_record_json(json);
  } else {
    fmt::print("{}", comparison.text());
    if (is_regression) fmt::print("That is a regression; the limit is {}%.\n", *options.percent);
  }
  return is_regression ? kWrongResult : kPassed;
}

}  // namespace

void add_runs_compare_command(CLI::App& runs, ExitStatus& status) {
  const auto options = std::make_shared<CompareOptions>();
  CLI::App& command = add_store_command(runs, "compare", "Compare a run with another",
                                        [options, &status](records::Store& store, bool as_json) {
                                          status = compare_runs(store, *options, as_json);
                                        });
  add_run_argument(command, options->run);
  // CLI11 reads an empty argument as an absent optional, so an unset shell variable would switch
  // the check off. Plain values refuse it.
  command.add_option_function<std::string>(
      "OTHER", [options](const std::string& prefix) { options->other = prefix; },
      "Another run (default: the first in RUN's group)");
  command
      .add_option_function<double>(
          "--fail-if-slower", [options](double percent) { options->percent = percent; },
          "Exit with 1 if RUN failed, or is slower by more than this and beyond the noise")
      ->type_name("PERCENT");
}

}  // namespace solkern::cli
