#include "solkern/ssd_scan.h"

#include "../pool_options.h"

namespace solkern::python {
namespace {

void call_ssd_step(const TorchTensor& x, const TorchTensor& dt, const TorchTensor& a,
                   const TorchTensor& b, const TorchTensor& c, const TorchTensor& d,
                   const TorchTensor& z, const TorchTensor& dt_bias, bool dt_softplus,
                   const TorchTensor& state_indices, const TorchTensor& state,
                   const TorchTensor& output, const TorchPoolOptions& pool) {
  Call call(output);
  call.run(ssd_step, {.x = call.view(x),
                      .dt = call.view(dt),
                      .a = call.view(a),
                      .b = call.view(b),
                      .c = call.view(c),
                      .d = call.view(d),
                      .z = call.view(z),
                      .dt_bias = call.view(dt_bias),
                      .dt_softplus = dt_softplus,
                      .state_indices = call.view(state_indices),
                      .state = call.view(state),
                      .output = call.view(output),
                      .pool = pool.view(call)});
}

const Binding kSsdStepBinding([](nb::module_& module) {
  module.def("ssd_step", call_ssd_step, nb::kw_only(), nullable("x"), nullable("dt"), nullable("a"),
             nullable("b"), nullable("c"), nullable("d"), nullable("z"), nullable("dt_bias"),
             nb::arg("dt_softplus"), nullable("state_indices"), nullable("state"),
             nullable("output"), nb::arg("pool"));
});

}  // namespace
}  // namespace solkern::python
