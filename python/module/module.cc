// solkern._core, which only the package's own Python code calls.
#include <nanobind/stl/string_view.h>

#include <vector>

#include "binding.h"
#include "solkern/context.h"
#include "solkern/error.h"

namespace solkern::python {
namespace {

std::vector<void (*)(nb::module_&)>& bindings() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

}  // namespace

Binding::Binding(void (*bind)(nb::module_&)) { bindings().push_back(bind); }

}  // namespace solkern::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace solkern;
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const bool is_callers = error.kind() == ErrorKind::invalid_argument;
      PyErr_SetString(is_callers ? PyExc_ValueError : PyExc_RuntimeError, error.what());
    }
  });
  module.def("version", version);
  for (const auto bind : python::bindings()) bind(module);
}
