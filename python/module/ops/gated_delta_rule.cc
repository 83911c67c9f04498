#include "solkern/gated_delta_rule.h"

#include <nanobind/stl/optional.h>

#include "../pool_options.h"

namespace solkern::python {
namespace {

void call_gated_delta_rule(const TorchTensor& q, const TorchTensor& k, const TorchTensor& v,
                           const TorchTensor& g, const TorchTensor& beta,
                           std::optional<float> scale, bool l2_norm, const TorchTensor& cu_seqlens,
                           const TorchTensor& initial_state, const TorchTensor& output,
                           const TorchTensor& final_state, const TorchTensor& state_indices,
                           const TorchPoolOptions& pool, const TorchTensor& a_log,
                           const TorchTensor& dt_bias, bool beta_sigmoid, bool doubles_beta) {
  const BetaActivation sigmoid =
      doubles_beta ? BetaActivation::twice_sigmoid : BetaActivation::sigmoid;
  Call call(output);
  call.run(gated_delta_rule, gated_delta_rule_workspace_size,
           {.q = call.view(q),
            .k = call.view(k),
            .v = call.view(v),
            .g = call.view(g),
            .beta = call.view(beta),
            .scale = scale,
            .l2_norm = l2_norm,
            .cu_seqlens = call.view(cu_seqlens),
            .initial_state = call.view(initial_state),
            .state_indices = call.view(state_indices),
            .output = call.view(output),
            .final_state = call.view(final_state),
            .pool = pool.view(call),
            .a_log = call.view(a_log),
            .dt_bias = call.view(dt_bias),
            .beta_activation = beta_sigmoid ? sigmoid : BetaActivation::none});
}

const Binding kGatedDeltaRuleBinding([](nb::module_& module) {
  module.def("gated_delta_rule", call_gated_delta_rule, nb::kw_only(), nullable("q"), nullable("k"),
             nullable("v"), nullable("g"), nullable("beta"), nullable("scale"), nb::arg("l2_norm"),
             nullable("cu_seqlens"), nullable("initial_state"), nullable("output"),
             nullable("final_state"), nullable("state_indices"), nb::arg("pool"), nullable("a_log"),
             nullable("dt_bias"), nb::arg("beta_sigmoid"), nb::arg("doubles_beta"));
});

}  // namespace
}  // namespace solkern::python
