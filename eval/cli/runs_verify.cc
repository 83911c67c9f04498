#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"

namespace solkern::cli {
namespace {

ExitStatus verify_store(records::Store& store, bool as_json) {
  const size_t files = verify(store);
  const std::map<std::string, std::string> damage = store.take_damage();
  if (as_json) {
    records::Json json = {{"files", files}, {"damaged", records::Json::array()}};
    for (const auto& [path, message] : damage) {
      json["damaged"].push_back({{"file", path}, {"message", message}});
    }
    print_record_json(json);
  } else {
    for (const auto& [path, message] : damage) fmt::print("{}\n", message);
    fmt::print("Files checked: {}. Damaged or missing: {}.\n", files, damage.size());
  }
  return damage.empty() ? kPassed : kWrongResult;
}

}  // namespace

void add_runs_verify_command(CLI::App& runs, ExitStatus& status) {
  add_store_command(
      runs, "verify", "Name every damaged or edited file, and every missing one that another names",
      [&status](records::Store& store, bool as_json) { status = verify_store(store, as_json); });
}

}  // namespace solkern::cli
