#include "problems/generate.h"

#include "core/fail.h"
#include "core/views.h"
#include "io/machine.h"
#include "problems/gpu.h"
#include "problems/hard/hard_inputs.h"

namespace solkern::eval {
namespace {

void fill_rows(const HostTensor& tensor, const RowFill& fill, const Random& random) {
  const int64_t length = tensor.view().rank() > 0 ? last_size(tensor.view()) : 1;
  const int64_t rows = row_count(tensor.view());
#pragma omp parallel
  {
    std::vector<double> values(length);
#pragma omp for
    for (int64_t row = 0; row < rows; ++row) {
      Random of_row = random.split(row);
      fill(of_row, values);
      for (int64_t i = 0; i < length; ++i) tensor.set(row * length + i, values[i]);
    }
  }
}

// Only the scalars are initialised, so large tensors cost no time.
Tensors allocate(const Problem& problem, const Sizes& sizes) {
  Tensors tensors;
  for (const auto* specs : {&problem.inputs, &problem.outputs}) {
    for (const TensorSpec& spec : *specs) {
      const auto entry = tensors.try_emplace(spec.name, spec.dtype, shape_of(spec, sizes)).first;
      if (spec.shape.empty()) entry->second.set(0, 0);
    }
  }
  return tensors;
}

}  // namespace

size_t workspace_size(const Context& context, const Problem& problem, const Sizes& sizes) {
  const Tensors tensors = allocate(problem, sizes);
  Views views = views_of(tensors);
  for (auto& [name, view] : views)
    view = {view.data(), view.dtype(), view.shape(), context.device()};
  return problem.bind(views).workspace_size(context);
}

void require_feasible(const Context& context, const Problem& problem, const Case& which) {
  const Sizes sizes = sizes_of(problem, which);
  const std::string objection = problem.objection ? problem.objection(sizes) : "";
  if (!objection.empty()) fail_argument("{}: {}", problem.name, objection);
  const std::string name = problem.name + " at " + describe(problem, which);
  const double bytes = tensor_bytes(problem, sizes) + problem.reference_bytes(sizes);
  require_memory(name, bytes);  // First, since sizes that fit cannot overflow below.
  // A GPU holds two copies of each tensor, since the timing moves them between calls.
  const double on_device = gpu_of(context) != nullptr ? 2 * tensor_bytes(problem, sizes) : bytes;
  require_memory_on(context, name,
                    on_device + static_cast<double>(workspace_size(context, problem, sizes)));
}

Tensors generate(const Problem& problem, const Sizes& sizes, uint64_t seed) {
  const Random random(seed);
  Tensors tensors = allocate(problem, sizes);
  for (const TensorSpec& spec : problem.inputs) {
    if (spec.fill) fill_rows(tensors.at(spec.name), spec.fill, random.split(spec.name));
  }
  if (problem.finish_inputs) problem.finish_inputs(sizes, random.split("finish"), tensors);
  return tensors;
}

Tensors generate_case(const Problem& problem, const Case& which, uint64_t seed) {
  const Sizes sizes = sizes_of(problem, which);
  Tensors tensors = generate(problem, sizes, seed);
  if (!which.hard_input.empty()) {
    InputEditor editor(sizes, tensors, Random(seed).split("hard"));
    find_hard_input(problem, which.hard_input).change(editor);
  }
  return tensors;
}

// Rows that were drawn alike trade places. A single row, and a cache's, which page tables point at,
// stay where they are, and their elements trade places.
Rotations draw_rotations(const Problem& problem, const Tensors& tensors, Random& random) {
  constexpr int64_t kFarthest = 16;
  Rotations rotations;
  for (const TensorSpec& spec : problem.inputs) {
    const HostTensor& tensor = tensors.at(spec.name);
    const bool is_index =
        spec.dtype == DType::int32 || spec.dtype == DType::int64 || spec.dtype == DType::boolean;
    if (is_index || tensor.elements() < 2) continue;
    const int64_t row_bytes = last_size(tensor.view()) * size_of(spec.dtype);
    const bool trades_rows = spec.fill && row_bytes < tensor.bytes();
    const int64_t period = trades_rows ? tensor.bytes() : row_bytes;
    const int64_t step = trades_rows ? row_bytes : size_of(spec.dtype);
    if (period == step) continue;
    rotations[spec.name] = {period,
                            step * (1 + random.below(std::min(period / step - 1, kFarthest)))};
  }
  return rotations;
}

BoundCall bind_to_fresh_outputs(const Problem& problem, Placement& placement) {
  for (const TensorSpec& output : problem.outputs) {
    if (output.starts_as.empty()) {
      placement.poison(output.name);
    } else {
      placement.copy(output.starts_as, output.name);
    }
  }
  return problem.bind(placement.views());
}

}  // namespace solkern::eval
