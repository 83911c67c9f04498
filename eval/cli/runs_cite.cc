#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "records/listing.h"
#include "records/report/details.h"

namespace solkern::cli {

void add_runs_cite_command(CLI::App& runs) {
  const auto prefix = std::make_shared<std::string>();
  const auto cite = [prefix](records::Store& store, bool as_json) {
    const records::Ranking ranking = rank_store(store);
    const records::Details details(store, ranking, find_run(store, ranking, *prefix));
    if (as_json) {
      print_record_json({{"digest", details.run.digest}, {"citation", citation(details)}});
    } else {
      fmt::print("{}\n", records::printable(citation(details)));
    }
  };
  add_run_argument(add_store_command(runs, "cite", "Print a citation of a run", cite), *prefix);
}

}  // namespace solkern::cli
