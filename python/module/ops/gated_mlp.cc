#include "solkern/gated_mlp.h"

#include "../linear.h"

namespace solkern::python {
namespace {

void call_gated_mlp(const TorchTensor& x, const TorchLinear& gate, const TorchLinear& up,
                    const TorchLinear& down, std::string_view activation,
                    std::optional<std::string_view> precision, const TorchTensor& output) {
  Call call(output);
  call.run(gated_mlp, gated_mlp_workspace_size,
           {.x = call.view(x),
            .gate = gate.view(call),
            .up = up.view(call),
            .down = down.view(call),
            .activation = parse_activation(activation),
            .precision = parse_precision(precision),
            .output = call.view(output)});
}

const Binding kGatedMlpBinding([](nb::module_& module) {
  module.def("gated_mlp", call_gated_mlp, nb::kw_only(), nullable("x"), nb::arg("gate"),
             nb::arg("up"), nb::arg("down"), nb::arg("activation"), nullable("precision"),
             nullable("output"));
});

}  // namespace
}  // namespace solkern::python
