// What the commands that use a store of runs share.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <optional>
#include <string>

#include "records/store.h"

namespace solkern::cli {

// --store
class StoreOption {
 public:
  CLI::Option* add_to(CLI::App& command);
  records::Store open() const;

 private:
  std::optional<std::string> folder_;
};

using StoreAction = std::function<void(records::Store&, bool as_json)>;

// Adds a subcommand of `runs` with --store and --json. After the action, it warns of each damaged
// file that the action skipped.
CLI::App& add_store_command(CLI::App& runs, const char* name, const char* description,
                            const StoreAction& action);

// Adds the positional RUN, whose value is there once the action runs.
void add_run_argument(CLI::App& command, std::string& prefix);

void print_record_json(const records::Json& json);

}  // namespace solkern::cli
