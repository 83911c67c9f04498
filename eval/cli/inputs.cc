#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/selection.h"
#include "core/fail.h"
#include "io/machine.h"
#include "io/safetensors.h"
#include "problems/generate.h"
#include "problems/hard/hard_inputs.h"

namespace solkern::cli {
namespace {

struct InputsOptions {
  std::string problem;
  std::string sizes;
  std::string hard_input;
  int64_t seed = 0;
  std::string output;
};

eval::Case chosen_case(const eval::Problem& problem, const InputsOptions& options) {
  if (!options.hard_input.empty()) return find_hard_input(problem, options.hard_input).as_case();
  if (!options.sizes.empty()) return parse_case(problem, options.sizes);
  return problem.cases[problem.quick_cases.front()];
}

void write_case(const InputsOptions& options) {
  const eval::Problem& problem = eval::find_problem(options.problem);
  const eval::Case which = chosen_case(problem, options);
  const eval::Sizes sizes = sizes_of(problem, which);
  require_feasible(Context::cpu(), problem, which);
  // The reference makes every row here, and its intermediates are several times the outputs.
  double elements = 1;
  for (const eval::Dimension& size : problem.outputs.front().shape) elements *= size.in(sizes);
  eval::require_memory("the reference of " + describe(problem, which),
                       tensor_bytes(problem, sizes) + 20 * sizeof(double) * elements);

  eval::Tensors tensors = generate_case(problem, which, options.seed);
  const auto expected = problem.reference(views_of(tensors), eval::Random::exhaustive());
  for (size_t i = 0; i < expected.size(); ++i) {
    const eval::TensorSpec& spec = problem.outputs[i];
    eval::HostTensor& output = tensors.at(spec.name) = {DType::float32, shape_of(spec, sizes)};
    const std::vector<double>& values = expected[i].values.values();
    for (int64_t at = 0; at < output.elements(); ++at) output.set(at, values.at(at));
  }
  write_safetensors(options.output, tensors);
  fmt::print("wrote the inputs and the expected outputs of {} at {} to {}\n", problem.name,
             describe(problem, which), options.output);
}

}  // namespace

void add_inputs_command(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("inputs", "Write a case's inputs and expected outputs as safetensors");
  const auto options = std::make_shared<InputsOptions>();
  command->add_option("PROBLEM", options->problem, "Its short or benchmark name")->required();
  CLI::Option* sizes =
      command->add_option("--case", options->sizes, "Its sizes (default: the first quick case's)")
          ->type_name("AXIS=VALUE,...");
  command->add_option("--hard", options->hard_input, "One of the hard inputs of `check --hard`")
      ->type_name("NAME")
      ->excludes(sizes);
  add_seed_option(*command, options->seed);
  command->add_option("--output", options->output, "The file to write")
      ->type_name("FILE")
      ->required();
  command->callback([options] { write_case(*options); });
}

}  // namespace solkern::cli
