#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "core/fail.h"
#include "records/report/site.h"

namespace solkern::cli {

void add_runs_report_command(CLI::App& runs) {
  const auto output = std::make_shared<std::string>();
  const auto write_report = [output](records::Store& store, bool as_json) {
    std::error_code missing;
    if (std::filesystem::equivalent(*output, store.folder(), missing)) {
      fail_argument("--output must not be the store");
    }
    const size_t count = write_site(store, rank_store(store), *output);
    const std::string index = std::filesystem::path(*output) / "index.html";
    if (as_json) {
      print_record_json({{"index", index}, {"runs", count}});
    } else {
      fmt::print("Wrote {}, with {} run{}.\n", index, count, count == 1 ? "" : "s");
    }
  };
  add_store_command(runs, "report", "Write a static site of the rankings and runs", write_report)
      .add_option("--output", *output, "The folder to write")
      ->type_name("DIR")
      ->required();
}

}  // namespace solkern::cli
