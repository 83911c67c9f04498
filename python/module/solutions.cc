// Lets the command judge a Python function. solkern/_solutions loads the function and calls it.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include "binding.h"
#include "core/fail.h"
#include "solutions/server.h"
#include "timing/case_result.h"

namespace solkern::python {
namespace {

// A Python object that code without the GIL may hold and drop.
using Held = std::shared_ptr<nb::object>;

Held hold(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

// The Python side raises a Failure for all that the solution does wrong. Anything else, such as a
// KeyboardInterrupt, ends the serving.
template <class Function>
auto in_python(Function function) {
  const nb::gil_scoped_acquire gil;
  try {
    return function();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("solkern._solutions.failure").attr("Failure"))) throw;
    const auto status = nb::cast<std::string>(error.value().attr("status"));
    const auto message = nb::cast<std::string>(error.value().attr("message"));
    if (status == "refused") fail_argument("{}", message);
    throw eval::Breakdown{status, message};
  }
}

// The trial's own memory as a torch tensor, or a scalar as a float.
nb::object lend(const eval::Views& tensors, const std::string& name, nb::handle owner) {
  const MutableTensor& tensor = tensors.at(name);
  if (tensor.rank() == 0) return nb::float_(eval::scalar(tensors, name));
  const auto size = static_cast<size_t>(tensor.elements() * size_of(tensor.dtype()));
  const bool is_cuda = tensor.device().kind == DeviceKind::cuda;
  const nb::ndarray<nb::pytorch> bytes(tensor.data(), {size}, owner, {}, nb::dtype<uint8_t>(),
                                       is_cuda ? nb::device::cuda::value : nb::device::cpu::value,
                                       is_cuda ? tensor.device().index : 0);
  nb::list shape;
  for (const int64_t extent : tensor.shape()) shape.append(extent);
  const nb::object dtype =
      nb::module_::import_("torch").attr(std::string(to_string(tensor.dtype())).c_str());
  return nb::cast(bytes, nb::rv_policy::reference).attr("view")(dtype).attr("view")(shape);
}

eval::BoundCall bind_solution(const nb::object& solution, const eval::Problem& problem,
                              const eval::Views& tensors, const std::shared_ptr<void>& owner) {
  const nb::capsule keeper(new std::shared_ptr<void>(owner), [](void* kept) noexcept {
    delete static_cast<std::shared_ptr<void>*>(kept);
  });
  nb::list inputs;
  nb::dict outputs;
  for (const eval::TensorSpec& spec : problem.inputs)
    inputs.append(lend(tensors, spec.name, keeper));
  for (const eval::TensorSpec& spec : problem.outputs)
    outputs[spec.name.c_str()] = lend(tensors, spec.name, keeper);
  const nb::object call = solution.attr("bind")(inputs, outputs);
  return {[](const Context&) { return size_t{0}; },
          [run = hold(call.attr("run"))](Context&, Workspace) { in_python([&] { (*run)(); }); },
          [collect = hold(call.attr("collect"))] { in_python([&] { (*collect)(); }); }};
}

solutions::Solution load_solution(const nb::object& load, const eval::Problem& problem,
                                  const Context& context) {
  const auto names_of = [](const std::vector<eval::TensorSpec>& specs) {
    nb::list names;
    for (const eval::TensorSpec& spec : specs) names.append(spec.name);
    return names;
  };
  const nb::object interface =
      nb::module_::import_("solkern._solutions.solution")
          .attr("Interface")(problem.name, problem.benchmark_name, names_of(problem.inputs),
                             names_of(problem.outputs),
                             context.device().kind == DeviceKind::cpu ? context.threads() : 0);
  const Held solution = hold(load(interface));
  const auto text = [&](const char* name) { return nb::cast<std::string>(solution->attr(name)); };
  return {{text("name"), text("language"), text("symbol"), text("source_digest")},
          [solution, &problem](const eval::Views& tensors, const std::shared_ptr<void>& owner) {
            return in_python([&] { return bind_solution(*solution, problem, tensors, owner); });
          }};
}

std::string serve_solution(int socket, const nb::object& load) {
  const nb::gil_scoped_release released;
  return solutions::serve(socket, [&](const eval::Problem& problem, const Context& context) {
    return in_python([&] { return load_solution(load, problem, context); });
  });
}

const Binding kSolutionsBinding([](nb::module_& module) {
  module.def("serve_solution", serve_solution, nb::arg("socket"), nb::arg("load"));
});

}  // namespace
}  // namespace solkern::python
