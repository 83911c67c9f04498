// The suites' problems, with the same adapters, inputs and reference as the command has.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <forward_list>

#include "call.h"
#include "core/fail.h"
#include "problems/generate.h"
#include "problems/solve.h"

namespace solkern::python {
namespace {

using eval::Problem;

// Scalars are Python floats. A step's state is updated in place, and is returned as an output.
nb::tuple run_problem(const std::string& name, const nb::dict& inputs, const std::string& suite) {
  const Problem& problem = eval::find_problem(name, eval::find_suite(suite));
  const nb::object first = inputs.attr("get")(problem.inputs.front().name);
  const Device device = nb::isinstance<nb::float_>(first) ? Device{} : view_of(first).device();
  Call call(device);
  eval::Views views;
  std::forward_list<float> scalars;
  for (const auto& [key, tensor] : inputs) {
    const auto input = nb::cast<std::string>(key);
    const auto is_named = [&](const eval::TensorSpec& spec) { return spec.name == input; };
    if (std::none_of(problem.inputs.begin(), problem.inputs.end(), is_named)) {
      fail_argument("{} has no input {:?}", problem.name, input);
    }
    if (nb::isinstance<nb::float_>(tensor)) {
      views[input] = {&scalars.emplace_front(nb::cast<float>(tensor)), DType::float32, Extents{}};
    } else {
      views[input] = call.view(tensor);
    }
  }
  nb::list outputs;
  for (const eval::OutputShape& output : output_shapes(call.context(), problem, views)) {
    const std::string& updated = problem.outputs[outputs.size()].starts_as;
    const nb::object tensor = updated.empty() ? empty(output.dtype, output.shape, device)
                                              : nb::object(inputs[updated.c_str()]);
    views[output.name] = call.view(tensor);
    ask_for_huge_pages(views[output.name]);
    outputs.append(tensor);
  }
  const eval::BoundCall bound = problem.bind(views);
  const Workspace workspace = call.workspace([&] { return bound.workspace_size(call.context()); });
  call.run([&] { bound.run(call.context(), workspace); });
  return nb::tuple(outputs);
}

std::vector<eval::Sizes> cases_of(const std::string& name, bool all, const std::string& suite) {
  const Problem& problem = eval::find_problem(name, eval::find_suite(suite));
  std::vector<eval::Sizes> cases;
  for (size_t i = 0; i < (all ? problem.cases.size() : problem.quick_cases.size()); ++i) {
    const eval::Case& which = problem.cases[all ? i : problem.quick_cases[i]];
    eval::Sizes& axes = cases.emplace_back();
    for (size_t axis = 0; axis < problem.axes.size(); ++axis)
      axes[problem.axes[axis].name] = which.axes[axis];
  }
  return cases;
}

// One case's inputs, and the judge of any implementation's outputs.
class GeneratedCase {
 public:
  GeneratedCase(const std::string& name, const eval::Sizes& sizes, const std::string& suite)
      : problem_(eval::find_problem(name, eval::find_suite(suite))) {
    eval::Sizes all = sizes_of(problem_, problem_.cases[problem_.quick_cases.front()]);
    for (const auto& [axis, size] : sizes) {
      if (!all.contains(axis) || size < 1)
        fail_argument("{} has no size {}={}", problem_.name, axis, size);
      all[axis] = size;
    }
    for (const eval::DerivedSize& derived : problem_.derived)
      all[derived.name] = static_cast<int64_t>(derived.value(all));
    const std::string objection = problem_.objection ? problem_.objection(all) : "";
    if (!objection.empty()) fail_argument("{}: {}", problem_.name, objection);
    const eval::Tensors tensors = generate(problem_, all, 0);
    expected_ = problem_.reference(views_of(tensors), eval::Random(0));
    for (const eval::TensorSpec& spec : problem_.inputs) {
      const eval::HostTensor& tensor = tensors.at(spec.name);
      const nb::object copy = empty(spec.dtype, tensor.view().shape(), {});
      std::memcpy(view_of(copy).data(), tensor.data(), tensor.bytes());
      inputs[spec.name.c_str()] = copy;
    }
  }

  // Why these CPU tensors fail the pass rule, or nothing.
  std::string failure(const nb::list& outputs) const {
    if (outputs.size() != expected_.size()) return "the count of outputs is wrong";
    for (size_t i = 0; i < expected_.size(); ++i) {
      const Tensor output = view_of(outputs[i]);
      const std::vector<int64_t>& rows = expected_[i].rows;
      const int64_t columns = expected_[i].values.columns();
      if (output.device() != Device{} || output.rank() == 0 ||
          output.shape()[output.rank() - 1] != columns ||
          output.elements() != (rows.back() + 1) * columns) {
        return problem_.outputs[i].name + " has the wrong shape or device";
      }
      const eval::Comparison comparison = compare(output, expected_[i], problem_.tolerance);
      if (!comparison.passed()) return comparison.failure;
    }
    return {};
  }

  nb::dict inputs;

 private:
  const Problem& problem_;
  std::vector<eval::Expected> expected_;
};

const Binding kProblemsBinding([](nb::module_& module) {
  const auto suite = nb::arg("suite") = "benchmark";
  const auto names_in = [](const std::string& suite_name) {
    std::vector<std::string> names;
    for (const Problem& problem : eval::problems(eval::find_suite(suite_name)))
      names.push_back(problem.name);
    return names;
  };
  module.def("problem_names", names_in, suite);
  module.def("problem_cases", cases_of, nb::arg("problem"), nb::arg("whole_suite"), suite);
  module.def("run_problem", run_problem, nb::arg("problem"), nb::arg("inputs"), suite);
  nb::class_<GeneratedCase>(module, "GeneratedCase")
      .def(nb::init<const std::string&, const eval::Sizes&, const std::string&>(),
           nb::arg("problem"), nb::arg("sizes"), suite)
      .def_ro("inputs", &GeneratedCase::inputs)
      .def("failure", &GeneratedCase::failure, nb::arg("outputs"));
});

}  // namespace
}  // namespace solkern::python
