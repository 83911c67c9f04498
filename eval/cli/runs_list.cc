#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "records/listing.h"

namespace solkern::cli {

void add_runs_list_command(CLI::App& runs) {
  const auto problem = std::make_shared<std::string>();
  const auto list = [problem](records::Store& store, bool as_json) {
    const records::Ranking ranking = rank_store(store);
    const std::string text = as_json ? list_json(ranking, *problem) : list_text(ranking, *problem);
    fmt::print("{}",
               text.empty() ? fmt::format("No runs in {}.\n", store.folder().native()) : text);
  };
  add_store_command(runs, "list", "Rank the runs of each comparison group", list)
      .add_option("PROBLEM", *problem, "Its short or benchmark name (default: all)");
}

}  // namespace solkern::cli
