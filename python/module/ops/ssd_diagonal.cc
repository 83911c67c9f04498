#include "solkern/ssd_diagonal.h"

#include "../call.h"

namespace solkern::python {
namespace {

void call_ssd_diagonal(const TorchTensor& x, const TorchTensor& a, const TorchTensor& b,
                       const TorchTensor& c, const TorchTensor& output) {
  Call call(output);
  call.run(ssd_diagonal, ssd_diagonal_workspace_size,
           {.x = call.view(x),
            .a = call.view(a),
            .b = call.view(b),
            .c = call.view(c),
            .output = call.view(output)});
}

const Binding kSsdDiagonalBinding([](nb::module_& module) {
  module.def("ssd_diagonal", call_ssd_diagonal, nb::kw_only(), nullable("x"), nullable("a"),
             nullable("b"), nullable("c"), nullable("output"));
});

}  // namespace
}  // namespace solkern::python
