#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "core/fail.h"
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
  std::string tuning_table;
};

solution::Target target_named(const std::string& name) {
  if (name == "B200") return {name, 100};
  if (!cuda_problem().empty()) return {"LOCAL", 0};
  return {"LOCAL", std::stoi(eval::gpu_of(Context::cuda())->device.architecture.substr(3))};
}

// The table that the user names, or else those that are built in.
std::vector<cuda::TuningTable> tables_for(const solution::Target& target, std::string path) {
  const char* from_environment = std::getenv("SOLKERN_TUNING_TABLE");
  if (path.empty() && from_environment != nullptr) path = from_environment;
  std::vector<cuda::TuningTable> tables;
  if (path.empty()) {
    for (const std::string_view text : cuda::built_in_tables())
      tables.push_back(cuda::TuningTable::parse(text, "built in"));
    return tables;
  }
  cuda::TuningTable& table = tables.emplace_back(cuda::TuningTable::read(path));
  for (cuda::TuningTable::Row& row : table.rows) row.comment.clear();  // It may hold any bytes.
  const bool is_rehearsal = table.device == "ptxsim (as a B200)";
  if (target.hardware == "B200" && !table.device.ends_with(" B200") && !is_rehearsal) {
    fail_argument("the tuning table {:?} is for {:?}, and the target is a B200", path,
                  table.device);
  }
  if (target.hardware == "LOCAL" && target.capability != 0) {
    Context::cuda(0, nullptr, {path});         // Refuses a table for another GPU.
  } else if (!cuda::Setting::all().empty()) {  // A build without CUDA does not know the settings.
    cuda::Tuning().use_table(table, table.device);
  }
  return tables;
}

void export_solution(const ExportOptions& options) {
  const eval::Problem& problem = eval::find_problem(options.problem);
  const solution::Target target = target_named(options.target);
  const std::vector<cuda::TuningTable> tables = tables_for(target, options.tuning_table);
  const std::string json = solution_json(problem, target, options.author, tables);
  eval::AtomicFile file(options.output);
  file.write(json.data(), json.size());
  file.commit();
  fmt::print("wrote {} for {} to {}\n", problem.benchmark_name,
             target.capability != 0 ? fmt::format("sm_{}", target.capability)
                                    : "the builder's GPU, with mma.sync alone as none is here,",
             options.output);
  for (const cuda::TuningTable& table : tables) {
    const auto rows = std::count_if(table.rows.begin(), table.rows.end(),
                                    [&](const auto& row) { return row.op == problem.name; });
    fmt::print("with {} tuned size{}, for use on {:?} only\n", rows, rows == 1 ? "" : "s",
               table.device);
  }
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
  command
      ->add_option("--tuning-table", options->tuning_table,
                   "A table from `solkern tune` to put in it")
      ->type_name("FILE");
  command->callback([options] { export_solution(*options); });
}

}  // namespace solkern::cli
