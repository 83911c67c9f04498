#include "solkern/gated_experts.h"

#include "../linear.h"

namespace solkern::python {
namespace {

void call_gated_experts(const TorchTensor& x, const TorchTensor& gate, const TorchTensor& up,
                        const TorchTensor& down, const TorchTensor& expert_indices,
                        const TorchTensor& expert_weights, std::string_view activation,
                        std::optional<std::string_view> precision, const TorchTensor& output) {
  Call call(output);
  call.run(gated_experts, gated_experts_workspace_size,
           {.x = call.view(x),
            .gate = call.view(gate),
            .up = call.view(up),
            .down = call.view(down),
            .expert_indices = call.view(expert_indices),
            .expert_weights = call.view(expert_weights),
            .activation = parse_activation(activation),
            .precision = parse_precision(precision),
            .output = call.view(output)});
}

const Binding kGatedExpertsBinding([](nb::module_& module) {
  module.def("gated_experts", call_gated_experts, nb::kw_only(), nullable("x"), nullable("gate"),
             nullable("up"), nullable("down"), nullable("expert_indices"),
             nullable("expert_weights"), nb::arg("activation"), nullable("precision"),
             nullable("output"));
});

}  // namespace
}  // namespace solkern::python
