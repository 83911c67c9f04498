#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "records/listing.h"

namespace solkern::cli {
namespace {

struct RunsListOptions {
  records::ListFilter filter;
  bool problems = false;
};

void list_runs(records::Store& store, const RunsListOptions& options, bool as_json) {
  const records::Ranking ranking = rank_store(store);
  std::string text;
  if (options.problems) {
    text = as_json ? records::json_text(problems_json(ranking)) + "\n" : problems_text(ranking);
  } else {
    text = as_json ? list_json(ranking, options.filter) : list_text(ranking, options.filter);
  }
  if (text.empty()) {
    text = fmt::format("No {}runs in {}.\n", options.filter.top > 0 ? "ranked " : "",
                       store.folder().native());
  }
  fmt::print("{}", text);
}

}  // namespace

void add_runs_list_command(CLI::App& runs) {
  const auto options = std::make_shared<RunsListOptions>();
  CLI::App& command = add_store_command(
      runs, "list", "Rank the runs of each comparison group",
      [options](records::Store& store, bool as_json) { list_runs(store, *options, as_json); });
  CLI::Option* problem = command.add_option("PROBLEM", options->filter.problem,
                                            "Its short or benchmark name (default: all)");
  CLI::Option* top = command.add_option("--top", options->filter.top, "Only ranks 1 to N")
                         ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
                         ->type_name("N");
  command.add_flag("--problems", options->problems, "Only count the runs of each problem")
      ->excludes(problem, top);
}

}  // namespace solkern::cli
