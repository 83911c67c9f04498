#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "core/fail.h"
#include "records/report/comparison.h"
#include "records/report/turns.h"

namespace solkern::cli {
namespace {

struct CompareOptions {
  std::string run;
  std::optional<std::string> other;
  std::optional<double> percent;
};

template <class Comparison>
ExitStatus print_comparison(const Comparison& comparison, const CompareOptions& options,
                            bool as_json) {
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

std::vector<const records::Run*> find_runs(records::Store& store, const records::Ranking& ranking,
                                           std::string_view prefixes) {
  std::vector<const records::Run*> runs;
  for (size_t start = 0; start <= prefixes.size();) {
    const size_t end = std::min(prefixes.find(',', start), prefixes.size());
    runs.push_back(&find_run(store, ranking, prefixes.substr(start, end - start)));
    start = end + 1;
  }
  return runs;
}

ExitStatus compare_runs(records::Store& store, const CompareOptions& options, bool as_json) {
  if (options.percent && !(*options.percent >= 0 && std::isfinite(*options.percent))) {
    fail_argument("--fail-if-slower must be a percentage of 0 or more, got {}", *options.percent);
  }
  const records::Ranking ranking = rank_store(store);
  const auto runs = find_runs(store, ranking, options.run);
  const auto others = options.other ? find_runs(store, ranking, *options.other)
                                    : std::vector{&ranking.group_of(*runs.front()).front()};
  if (runs.size() > 1 || others.size() > 1) {
    return print_comparison(records::TurnComparison(runs, others), options, as_json);
  }
  const records::Details run(store, ranking, *runs.front());
  const records::Details other(store, ranking, *others.front());
  return print_comparison(records::RunComparison(run, other), options, as_json);
}

}  // namespace

void add_runs_compare_command(CLI::App& runs, ExitStatus& status) {
  const auto options = std::make_shared<CompareOptions>();
  CLI::App& command = add_store_command(runs, "compare", "Compare a run with another",
                                        [options, &status](records::Store& store, bool as_json) {
                                          status = compare_runs(store, *options, as_json);
                                        });
  command
      .add_option("RUN", options->run,
                  "A run's digest, or the start of it. For two builds timed in turns, give each "
                  "side's runs in order, with commas between")
      ->required();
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
