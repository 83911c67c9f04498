#include "solkern/mla_decode.h"

#include "../call.h"

namespace solkern::python {
namespace {

void call_merge_attention(const TorchTensor& outputs, const TorchTensor& lses, bool natural_lse,
                          const TorchTensor& output, const TorchTensor& lse) {
  Call call(output);
  call.run(merge_attention, {.outputs = call.view(outputs),
                             .lses = call.view(lses),
                             .lse_base = natural_lse ? LseBase::e : LseBase::two,
                             .output = call.view(output),
                             .lse = call.view(lse)});
}

const Binding kMergeAttentionBinding([](nb::module_& module) {
  module.def("merge_attention", call_merge_attention, nb::kw_only(), nullable("outputs"),
             nullable("lses"), nb::arg("natural_lse"), nullable("output"), nullable("lse"));
});

}  // namespace
}  // namespace solkern::python
