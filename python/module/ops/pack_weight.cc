#include "../linear.h"

namespace solkern::python {
namespace {

PackedWeight call_pack_weight(const TorchTensor& weight,
                              std::optional<std::string_view> precision) {
  Call call(weight);
  const Tensor view = call.view(weight);
  PackedWeight packed(nullptr);
  call.run([&] { packed = pack_weight(call.context(), view, parse_precision(precision)); });
  return packed;
}

const Binding kPackWeightBinding([](nb::module_& module) {
  module.def("pack_weight", call_pack_weight, nb::kw_only(), nb::arg("weight"),
             nullable("precision"));
});

}  // namespace
}  // namespace solkern::python
