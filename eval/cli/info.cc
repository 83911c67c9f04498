#include <fmt/ranges.h>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/json.h"
#include "io/machine.h"

namespace solkern::cli {
namespace {

void print_info(bool as_json) {
  const Context context = Context::cpu();
  const std::string no_cuda = cuda_problem();
  std::vector<std::string> devices = {"cpu"};
  if (no_cuda.empty()) devices.emplace_back("cuda");
  if (as_json) {
    Json info = machine_json(context);
    info["devices"] = devices;
    info["instruction_sets"] = cpu_instruction_sets();
    info["gpu"] = no_cuda.empty() ? machine_json(Context::cuda())["gpu"] : Json();
    print_json(info);
    return;
  }
  fmt::print("solkern          {}\n", version());
  fmt::print("devices          {}{}\n", fmt::join(devices, ", "),
             no_cuda.empty() ? "" : " (" + no_cuda + ")");
  if (no_cuda.empty()) fmt::print("gpu              {}\n", describe(Context::cuda()));
  fmt::print("cpu              {}\n", eval::cpu_model());
  fmt::print("instruction set  {} (of {})\n", context.instruction_set(),
             fmt::join(cpu_instruction_sets(), ", "));
  fmt::print("threads          {}\n", context.threads());
}

}  // namespace

void add_info_command(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("info", "Show the version, devices, instruction set and threads");
  const CLI::Option* json = command->add_flag("--json", "Print JSON");
  command->callback([=] { print_info(json->as<bool>()); });
}

}  // namespace solkern::cli
