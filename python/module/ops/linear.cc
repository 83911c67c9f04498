#include "solkern/linear.h"

#include "../linear.h"

namespace solkern::python {
namespace {

void call_linear(const TorchTensor& x, const TorchTensor& weight, const TorchTensor& bias,
                 std::optional<std::string_view> precision, const TorchTensor& output) {
  Call call(output);
  call.run(linear, linear_workspace_size,
           {.x = call.view(x),
            .layer = {call.view(weight), call.view(bias)},
            .precision = parse_precision(precision),
            .output = call.view(output)});
}

const Binding kLinearOpBinding([](nb::module_& module) {
  module.def("linear", call_linear, nb::kw_only(), nullable("x"), nullable("weight"),
             nullable("bias"), nullable("precision"), nullable("output"));
});

}  // namespace
}  // namespace solkern::python
