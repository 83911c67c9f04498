#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "export/solution.h"
#include "io/atomic_file.h"
#include "problems/gpu.h"

namespace solkern::cli {
namespace {

struct ExportOptions {
  std::string problem;
  std::string output;
  std::string target = "B200";
  std::string author = "solkern";
};

solution::Target target_named(const std::string& name) {
  if (name == "B200") return {name, 100};
  if (!cuda_problem().empty()) return {"LOCAL", 0};
  return {"LOCAL", std::stoi(eval::gpu_of(Context::cuda())->device.architecture.substr(3))};
}

void export_solution(const ExportOptions& options) {
  const eval::Problem& problem = eval::find_problem(options.problem);
  const solution::Target target = target_named(options.target);
  const std::string json = solution_json(problem, target, options.author);
  eval::AtomicFile file(options.output);
  file.write(json.data(), json.size());
  file.commit();
  fmt::print("wrote {} for {} to {}\n", problem.benchmark_name,
             target.capability != 0 ? fmt::format("sm_{}", target.capability)
                                    : "the builder's GPU, with mma.sync alone as none is here,",
             options.output);
}

}  // namespace

void add_export_command(CLI::App& app) {
  CLI::App* command = app.add_subcommand("export", "Write a solution for SOL-ExecBench");
  const auto options = std::make_shared<ExportOptions>();
  command->add_option("PROBLEM", options->problem, "Its short or benchmark name")->required();
  command->add_option("--output", options->output, "The file to write")
      ->type_name("FILE")
      ->required();
  command->add_option("--target", options->target, "The leaderboard's GPU, or this machine's")
      ->transform(CLI::IsMember({"B200", "local"}, CLI::ignore_case))
      ->capture_default_str();
  command->add_option("--author", options->author, "The name to put in it")
      ->check([](const std::string& name) { return name.empty() ? "must not be empty" : ""; })
      ->capture_default_str();
  command->callback([options] { export_solution(*options); });
}

}  // namespace solkern::cli
