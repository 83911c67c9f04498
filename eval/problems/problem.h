// A problem: its tensors, its cases, and the call of a public op that solves it.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/host_tensor.h"
#include "problems/adapters/adapter.h"
#include "problems/compare.h"
#include "problems/random.h"
#include "solkern/context.h"

namespace solkern::eval {

// Named sizes: a case's axes, and the problem's constants.
using Sizes = std::map<std::string, int64_t, std::less<>>;

// An axis of size times·sizes[name] + plus.
struct Dimension {
  Dimension(const char* size_name, int64_t multiple = 1, int64_t offset = 0)
      : name(size_name), times(multiple), plus(offset) {}

  // A double, so that no size can overflow it.
  double in(const Sizes& sizes) const;

  std::string_view name;
  int64_t times;
  int64_t plus;
};

// Draws a row of a generated input.
using RowFill = std::function<void(Random&, reference::Row)>;
RowFill normal(double deviation = 1);
RowFill weight(double gain = 1);  // gain·N(0, 1) / sqrt(the row's length)
RowFill uniform(double low, double high);
RowFill constant(double value);

struct TensorSpec {
  std::string name;
  DType dtype;
  std::vector<Dimension> shape;
  RowFill fill = normal();  // If empty, Problem::finish_inputs fills it.
  std::string starts_as{};  // For an output that is updated in place: the input that it copies.
};

// A size that follows from the axes.
struct DerivedSize {
  std::string name;
  std::string expression;  // For records.
  double (*value)(const Sizes&);
};

struct Axis {
  std::string name;
  int64_t least = 1;
};

struct Case {
  std::vector<int64_t> axes;
  // Published for NVIDIA's B200. Zero for a case that is not the benchmark's.
  double b200_baseline_us = 0;
  double b200_speed_of_light_us = 0;
  std::string hard_input{};  // Its name in hard_inputs.h, unless the inputs are the usual ones.
};

// An op with its arguments filled in.
struct BoundCall {
  std::function<size_t(const Context&)> workspace_size;
  std::function<void(Context&, Workspace)> run;
  std::function<void()> collect{};  // Optional, and not timed: puts what `run` made in the outputs.
};

template <class Args>
BoundCall bind_call(const Args& args, void (*op)(Context&, const Args&, Workspace),
                    size_t (*workspace_size)(const Context&, const Args&)) {
  return {[=](const Context& context) { return workspace_size(context, args); },
          [=](Context& context, Workspace workspace) { op(context, args, workspace); }};
}

// The fastest operand type that a problem's precision allows. Its peak rate sets the compute limit.
enum class Operands { bfloat16, tf32 };

// SOL-ExecBench's five problems, or the ops that models use at the sizes that engines serve.
enum class Suite { benchmark, serving };
const char* suite_name(Suite suite);
Suite find_suite(std::string_view name);

struct Problem {
  std::string name;
  std::string benchmark_name{};  // Unique across all suites.
  std::vector<Axis> axes;
  Sizes constants;
  std::vector<DerivedSize> derived{};
  std::vector<TensorSpec> inputs;
  // In `solkern run`, an output declared with the first input's dtype takes that input's actual
  // one.
  std::vector<TensorSpec> outputs;
  Tolerance tolerance;
  Operands operands;
  std::vector<Case> cases;
  std::vector<size_t> quick_cases{};

  // Binding reads the scalars, so scalars are always on the host.
  std::function<BoundCall(const Views&)> bind;
  // The expected rows of each output: all, or where that would be slow a sample from `random`.
  std::function<std::vector<Expected>(const Views&, Random random)> reference;
  std::function<double(const Sizes&)> reference_bytes;  // The reference's peak memory, roughly.
  std::function<double(const Sizes&)> flops;

  // Optional. What is wrong with a combination of sizes, or nothing.
  std::function<std::string(const Sizes&)> objection{};
  // Optional. Fills the inputs that are not drawn row by row.
  std::function<void(const Sizes&, Random, Tensors&)> finish_inputs{};
  // Optional. Bytes of the inputs that a call need not read.
  std::function<double(const Sizes&)> unread_bytes{};
  // Optional. Those of `flops` that these inputs need, where a right kernel may skip some.
  std::function<double(const Sizes&, const Views&)> needed_flops{};
  // Optional. Kernels go through the axis seq_len in chunks of this many tokens.
  int64_t chunk_size = 0;
};

std::span<const Problem> problems(Suite suite = Suite::benchmark);
// By its short name or its benchmark name.
const Problem& find_problem(std::string_view name, Suite suite = Suite::benchmark);

Sizes sizes_of(const Problem& problem, const Case& one_case);
// "batch_size=2,seq_len=512"
std::string describe(const Problem& problem, const Case& one_case);
Extents shape_of(const TensorSpec& spec, const Sizes& sizes);
// The bytes of all inputs and outputs. A double, so that no size can overflow it.
double tensor_bytes(const Problem& problem, const Sizes& sizes);

// A size as a double, for counts of operations and bytes.
inline double size(const Sizes& sizes, const std::string& name) {
  return static_cast<double>(sizes.at(name));
}
// Of a chunk's pairs of tokens j ≤ i, those between which float32 has not decayed to 0. For each i
// it gives their count. `log_steps` has a log decay for each token.
std::vector<int64_t> undecayed_tokens(reference::ConstRow log_steps);
// Joins the references of single batch items, each of which gives all of the item's rows.
Expected expect_items(std::span<const int64_t> items,
                      const std::function<reference::Array(int64_t)>& reference_of_item);

}  // namespace solkern::eval
