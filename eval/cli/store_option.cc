#include "cli/store_option.h"

#include <fmt/format.h>

#include <cstdlib>

#include "core/fail.h"
#include "records/plain_text.h"

namespace solkern::cli {

CLI::Option* StoreOption::add_to(CLI::App& command) {
  return command
      .add_option_function<std::string>(
          "--store", [this](const std::string& folder) { folder_ = folder; },
          "The folder of runs (default: ~/.local/share/solkern/runs)")
      ->type_name("DIR");
}

records::Store StoreOption::open() const {
  if (folder_) return records::Store(*folder_);
  for (const auto& [variable, below] : {std::pair("XDG_DATA_HOME", "solkern/runs"),
                                        std::pair("HOME", ".local/share/solkern/runs")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') {
      return records::Store(std::filesystem::path(folder) / below);
    }
  }
  fail_argument("--store is needed, since HOME is not set");
}

CLI::App& add_store_command(CLI::App& runs, const char* name, const char* description,
                            const StoreAction& action) {
  CLI::App* command = runs.add_subcommand(name, description);
  const auto option = std::make_shared<StoreOption>();
  option->add_to(*command);
  const CLI::Option* json = command->add_flag("--json", "Print JSON");
  command->callback([=] {
    records::Store store = option->open();
    action(store, json->as<bool>());
    for (const auto& [path, message] : store.take_damage()) {
      fmt::print(stderr, "solkern: skipped {}\n", message);
    }
  });
  return *command;
}

void add_run_argument(CLI::App& command, std::string& prefix) {
  command.add_option("RUN", prefix, "A run's digest, or the start of it")->required();
}

void print_record_json(const records::Json& json) { fmt::print("{}\n", records::json_text(json)); }

}  // namespace solkern::cli
