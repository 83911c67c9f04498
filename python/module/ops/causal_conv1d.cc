#include "solkern/causal_conv1d.h"

#include "../pool_options.h"

namespace solkern::python {
namespace {

void call_causal_conv1d(const TorchTensor& x, const TorchTensor& weight, const TorchTensor& bias,
                        bool silu, const TorchTensor& cu_seqlens, const TorchTensor& initial_state,
                        const TorchTensor& state_indices, const TorchTensor& output,
                        const TorchTensor& final_state, const TorchPoolOptions& pool) {
  Call call(output);
  call.run(causal_conv1d, causal_conv1d_workspace_size,
           {.x = call.view(x),
            .weight = call.view(weight),
            .bias = call.view(bias),
            .silu = silu,
            .cu_seqlens = call.view(cu_seqlens),
            .initial_state = call.view(initial_state),
            .state_indices = call.view(state_indices),
            .output = call.view(output),
            .final_state = call.view(final_state),
            .pool = pool.view(call)});
}

const Binding kCausalConv1dBinding([](nb::module_& module) {
  module.def("causal_conv1d", call_causal_conv1d, nb::kw_only(), nullable("x"), nullable("weight"),
             nullable("bias"), nb::arg("silu"), nullable("cu_seqlens"), nullable("initial_state"),
             nullable("state_indices"), nullable("output"), nullable("final_state"),
             nb::arg("pool"));
});

}  // namespace
}  // namespace solkern::python
