#include "problems/hard/hard_inputs.h"

#include <cmath>

#include "core/fail.h"
#include "core/views.h"
#include "io/excerpt.h"

namespace solkern::eval {

void InputEditor::change_rows(const std::string& name,
                              const std::function<void(const Index&, reference::Row)>& change) {
  const HostTensor& changed = tensors_.at(name);
  const Tensor view = changed.view();
  for (int64_t row = 0; row < row_count(view); ++row) {
    Index index{};
    for (int64_t axis = view.rank() - 2, rest = row; axis >= 0; rest /= view.shape()[axis--])
      index.at(axis) = rest % view.shape()[axis];
    reference::Array values = reference::read_rows(view, {&row, 1});
    change(index, values[0]);
    for (int64_t i = 0; i < values.columns(); ++i)
      changed.set(row * values.columns() + i, values[0][i]);
  }
}

void InputEditor::redraw(const std::string& name, const RowFill& fill) {
  change_rows(name, [&](const Index&, reference::Row row) { fill(random_, row); });
}

void InputEditor::scale_rows(const std::string& name,
                             const std::function<double(const Index&)>& factor) {
  change_rows(name, [&](const Index& at, reference::Row row) {
    const double of_row = factor(at);
    for (double& value : row) value *= of_row;
  });
}

void InputEditor::scale_column(const std::string& name, int64_t column, double factor) {
  change_rows(name, [&](const Index&, reference::Row row) { row[column] *= factor; });
}

void InputEditor::poison_entry(const std::string& name, int64_t entry) {
  scale_rows(name, [&](const Index& at) { return at[0] == entry ? NAN : 1; });
}

std::span<const HardInput> hard_inputs(const Problem& problem) {
  static const std::map<std::string, std::vector<HardInput>> kByProblem = {
      {"gated_delta_rule", hard_delta_rule_inputs()},
      {"ssd_diagonal", hard_ssd_inputs()},
      {"mla_decode", hard_mla_inputs()},
      {"gated_mlp", hard_mlp_inputs()},
      {"transformer_block", hard_block_inputs()}};
  if (problem.benchmark_name.starts_with("serving_"))
    fail_argument("hard inputs are for the benchmark's problems, not the serving suite");
  return kByProblem.at(problem.name);
}

const HardInput& find_hard_input(const Problem& problem, std::string_view name) {
  std::vector<std::string> known;
  for (const HardInput& input : hard_inputs(problem)) {
    if (name == input.name) return input;
    known.emplace_back(input.name);
  }
  fail_argument("unknown hard input {}; {} has {}", excerpt(name), problem.name, join(known));
}

}  // namespace solkern::eval
