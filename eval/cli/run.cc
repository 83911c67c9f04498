#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/json.h"
#include "core/fail.h"
#include "io/safetensors.h"
#include "problems/solve.h"

namespace solkern::cli {
namespace {

struct RunOptions {
  std::string problem;
  std::string inputs;
  std::string output;
  bool json = false;
  DeviceOptions device;
};

void print_outputs(const RunOptions& options, const eval::Tensors& outputs) {
  Json list = Json::array();
  for (const auto& [name, tensor] : outputs) {
    const Tensor view = tensor.view();
    list.push_back({{"name", name},
                    {"dtype", to_string(view.dtype())},
                    {"shape", std::vector(view.shape().begin(), view.shape().end())}});
    if (options.json) continue;
    fmt::print("wrote {} {} {} to {}\n", name, to_string(view.dtype()), to_string(view.shape()),
               options.output);
  }
  if (options.json) print_json({{"outputs", list}});
}

void run_on_file(const RunOptions& options) {
  const eval::Problem& problem = eval::find_problem(options.problem);
  std::error_code missing;
  if (std::filesystem::equivalent(options.inputs, options.output, missing)) {
    fail_argument("--output must not be the input file, whose tensors would be lost");
  }
  Context context = options.device.make_context();
  eval::SafetensorsReader file(options.inputs);
  eval::Tensors inputs;
  for (const eval::TensorSpec& spec : problem.inputs)
    inputs.emplace(spec.name, file.read(spec.name));
  const eval::Tensors outputs = solve(context, problem, std::move(inputs));
  write_safetensors(options.output, outputs);
  print_outputs(options, outputs);
}

}  // namespace

void add_run_command(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("run", "Run a problem on a safetensors file and write one");
  const auto options = std::make_shared<RunOptions>();
  command->add_option("PROBLEM", options->problem, "Its short or benchmark name")->required();
  command->add_option("--inputs", options->inputs, "The file with its input tensors")
      ->type_name("FILE")
      ->required();
  command->add_option("--output", options->output, "The file to write")
      ->type_name("FILE")
      ->required();
  command->add_flag("--json", options->json, "Print JSON");
  options->device.add_to(*command);
  command->callback([options] { run_on_file(*options); });
}

}  // namespace solkern::cli
