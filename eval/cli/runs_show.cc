#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "records/report/details.h"

namespace solkern::cli {

void add_runs_show_command(CLI::App& runs) {
  const auto prefix = std::make_shared<std::string>();
  const auto show = [prefix](records::Store& store, bool as_json) {
    const records::Ranking ranking = rank_store(store);
    const records::Details details(store, ranking, find_run(store, ranking, *prefix));
    fmt::print("{}", as_json ? show_json(details) : show_text(details));
  };
  add_run_argument(add_store_command(runs, "show", "Show everything about a run", show), *prefix);
}

}  // namespace solkern::cli
