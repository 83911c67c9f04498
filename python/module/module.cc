// solkern._core, which only the package's own Python code calls.
#include <nanobind/stl/string_view.h>

#include "bindings.h"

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
  python::bind_ops(module);
  python::bind_problems(module);
}
