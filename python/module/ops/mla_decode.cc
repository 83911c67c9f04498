#include "solkern/mla_decode.h"

#include <nanobind/stl/optional.h>

#include "../call.h"

namespace solkern::python {
namespace {

void call_mla_decode(const TorchTensor& q_nope, const TorchTensor& q_pe,
                     const TorchTensor& ckv_cache, const TorchTensor& kpe_cache,
                     const TorchTensor& kv_indptr, const TorchTensor& kv_indices,
                     const TorchTensor& kv_lens, std::optional<float> sm_scale, bool natural_lse,
                     const TorchTensor& output, const TorchTensor& lse, float cache_scale) {
  Call call(output);
  call.run(mla_decode, mla_decode_workspace_size,
           {.q_nope = call.view(q_nope),
            .q_pe = call.view(q_pe),
            .ckv_cache = call.view(ckv_cache),
            .kpe_cache = call.view(kpe_cache),
            .kv_indptr = call.view(kv_indptr),
            .kv_indices = call.view(kv_indices),
            .kv_lens = call.view(kv_lens),
            .sm_scale = sm_scale,
            .lse_base = natural_lse ? LseBase::e : LseBase::two,
            .output = call.view(output),
            .lse = call.view(lse),
            .cache_scale = cache_scale});
}

const Binding kMlaDecodeBinding([](nb::module_& module) {
  module.def("mla_decode", call_mla_decode, nb::kw_only(), nullable("q_nope"), nullable("q_pe"),
             nullable("ckv_cache"), nullable("kpe_cache"), nullable("kv_indptr"),
             nullable("kv_indices"), nullable("kv_lens"), nullable("sm_scale"),
             nb::arg("natural_lse"), nullable("output"), nullable("lse"), nb::arg("cache_scale"));
});

}  // namespace
}  // namespace solkern::python
