#include "solkern/ssd_scan.h"

#include "../pool_options.h"

namespace solkern::python {
namespace {

void call_ssd_scan(const TorchTensor& x, const TorchTensor& dt, const TorchTensor& a,
                   const TorchTensor& b, const TorchTensor& c, const TorchTensor& d,
                   const TorchTensor& z, const TorchTensor& dt_bias, bool dt_softplus, float dt_min,
                   float dt_max, const TorchTensor& seq_idx, const TorchTensor& cu_seqlens,
                   const TorchTensor& initial_state, const TorchTensor& output,
                   const TorchTensor& final_state, const TorchTensor& state_indices,
                   const TorchPoolOptions& pool) {
  Call call(output);
  call.run(ssd_scan, ssd_scan_workspace_size,
           {.x = call.view(x),
            .dt = call.view(dt),
            .a = call.view(a),
            .b = call.view(b),
            .c = call.view(c),
            .d = call.view(d),
            .z = call.view(z),
            .dt_bias = call.view(dt_bias),
            .dt_softplus = dt_softplus,
            .dt_min = dt_min,
            .dt_max = dt_max,
            .seq_idx = call.view(seq_idx),
            .cu_seqlens = call.view(cu_seqlens),
            .initial_state = call.view(initial_state),
            .output = call.view(output),
            .final_state = call.view(final_state),
            .state_indices = call.view(state_indices),
            .pool = pool.view(call)});
}

const Binding kSsdScanBinding([](nb::module_& module) {
  module.def("ssd_scan", call_ssd_scan, nb::kw_only(), nullable("x"), nullable("dt"), nullable("a"),
             nullable("b"), nullable("c"), nullable("d"), nullable("z"), nullable("dt_bias"),
             nb::arg("dt_softplus"), nb::arg("dt_min"), nb::arg("dt_max"), nullable("seq_idx"),
             nullable("cu_seqlens"), nullable("initial_state"), nullable("output"),
             nullable("final_state"), nullable("state_indices"), nb::arg("pool"));
});

}  // namespace
}  // namespace solkern::python
