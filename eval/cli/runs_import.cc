#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "core/fail.h"
#include "records/import.h"
#include "records/listing.h"

namespace solkern::cli {
namespace {

void print_counts(const records::ImportCounts& counts, bool as_json) {
  if (as_json) {
    print_record_json({{"added", counts.added},
                       {"updated", counts.updated},
                       {"unchanged", counts.unchanged},
                       {"manifests", counts.manifests},
                       {"skipped", counts.skipped}});
    return;
  }
  fmt::print("Runs: {} added, {} updated, {} unchanged. Other manifests: {} added.\n", counts.added,
             counts.updated, counts.unchanged, counts.manifests);
  for (const auto& [table, rows] : counts.skipped) {
    fmt::print("Skipped {} row{} of {}.\n", rows, rows == 1 ? "" : "s", records::printable(table));
  }
}

}  // namespace

void add_runs_import_command(CLI::App& runs) {
  const auto paths = std::make_shared<std::vector<std::string>>();
  const auto import_all = [paths](records::Store& store, bool as_json) {
    records::Importer importer(store);
    for (const std::string& path : *paths) {
      std::ifstream file(path, std::ios::binary);
      if (!file) fail_argument("cannot read {:?}: {}", path, std::strerror(errno));
      importer.read(file, path);
    }
    print_counts(importer.commit(), as_json);
  };
  add_store_command(runs, "import", "Import saved run pages, records, catalogs and traces",
                    import_all)
      .add_option("FILE", *paths, "Plain or .zst. If any is refused, nothing is imported")
      ->required();
}

}  // namespace solkern::cli
