#include "problems/solve.h"

#include <span>

#include "core/checker.h"
#include "io/machine.h"
#include "problems/placement.h"

namespace solkern::eval {
namespace {

std::string describe_shape(const TensorSpec& spec, const Sizes& known) {
  std::string text;
  for (const Dimension& axis : spec.shape) {
    if (!text.empty()) text += ", ";
    if (axis.times != 1) text += format_text("{}*", axis.times);
    text += axis.name;
    if (axis.plus != 0) text += format_text("+{}", axis.plus);
    if (const auto size = known.find(axis.name); size != known.end()) {
      text += format_text("={}", axis.times * size->second + axis.plus);
    }
  }
  return "[" + text + "]";
}

// Learns the sizes that this tensor is the first to use. Returns whether it fits the others.
bool match_shape(const TensorSpec& spec, const Extents& shape, Sizes& sizes) {
  if (shape.rank() != std::ssize(spec.shape)) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dimension& wanted = spec.shape[axis];
    const int64_t size = (shape[axis] - wanted.plus) / wanted.times;
    if (size < 0 || size * wanted.times + wanted.plus != shape[axis]) return false;
    if (sizes.try_emplace(std::string(wanted.name), size).first->second != size) return false;
  }
  return true;
}

Sizes sizes_before(const TensorSpec& spec, const Problem& problem, const Views& inputs) {
  Sizes sizes;
  for (const TensorSpec& earlier : std::span(problem.inputs.data(), &spec)) {
    match_shape(earlier, inputs.at(earlier.name).shape(), sizes);
  }
  return sizes;
}

}  // namespace

std::vector<OutputShape> output_shapes(const Context& context, const Problem& problem,
                                       const Views& inputs) {
  const Checker check(problem.name.c_str(), context);
  Sizes sizes;
  for (const TensorSpec& spec : problem.inputs) {
    if (!inputs.contains(spec.name)) check.fail("{} must be given", spec.name);
    const Tensor& tensor = inputs.at(spec.name);
    // The op decides which floating-point types may be mixed. A scalar may be any number.
    if (!spec.shape.empty()) {
      check.dtype(spec.name.c_str(), tensor.dtype(),
                  kFloats.contains(spec.dtype)    ? kFloats
                  : kIndices.contains(spec.dtype) ? kIndices
                                                  : spec.dtype);
    }
    if (!match_shape(spec, tensor.shape(), sizes)) {
      check.fail("{} must have shape {}, got {}", spec.name,
                 describe_shape(spec, sizes_before(spec, problem, inputs)),
                 to_string(tensor.shape()));
    }
  }

  const TensorSpec& first = problem.inputs.front();
  std::vector<OutputShape> outputs;
  outputs.reserve(problem.outputs.size());
  for (const TensorSpec& spec : problem.outputs) {
    outputs.push_back({spec.name,
                       spec.dtype == first.dtype ? inputs.at(first.name).dtype() : spec.dtype,
                       shape_of(spec, sizes)});
  }
  return outputs;
}

Tensors solve(Context& context, const Problem& problem, Tensors inputs) {
  double output_bytes = 0;
  for (const OutputShape& output : output_shapes(context, problem, views_of(inputs))) {
    const auto entry = inputs.try_emplace(output.name, output.dtype, output.shape).first;
    output_bytes += static_cast<double>(entry->second.bytes());
  }
  require_memory(problem.name, output_bytes);
  const std::unique_ptr<Placement> placement = place(context, inputs);
  const BoundCall call = problem.bind(placement->views());
  const size_t workspace = call.workspace_size(context);
  require_memory_on(context, problem.name, static_cast<double>(workspace));
  call.run(context, placement->workspace(workspace));

  for (const TensorSpec& spec : problem.outputs) placement->bring_back(spec.name);
  Tensors outputs;
  for (const TensorSpec& spec : problem.outputs) outputs.insert(inputs.extract(spec.name));
  return outputs;
}

}  // namespace solkern::eval
