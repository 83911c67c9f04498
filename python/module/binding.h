// What a file needs in order to add functions to solkern._core.
#pragma once

#include <nanobind/nanobind.h>

namespace solkern::python {

namespace nb = nanobind;

// A constant of this type runs its function when Python imports the module, so no list names the
// files that have bindings.
class Binding {
 public:
  explicit Binding(void (*bind)(nb::module_& module));
};

// An argument that may be None. For a tensor that an op requires, the op's own check names it.
inline auto nullable(const char* name) { return nb::arg(name).none(); }

}  // namespace solkern::python
