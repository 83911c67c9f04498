#pragma once

#include "torch_tensor.h"

namespace solkern::python {

void bind_ops(nb::module_& module);
void bind_problems(nb::module_& module);

}  // namespace solkern::python
