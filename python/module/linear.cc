#include "linear.h"

#include "core/fail.h"

namespace solkern::python {
namespace {

const Binding kLinearBinding([](nb::module_& module) {
  const nb::class_<PackedWeight> packed(module, "PackedWeight");
  nb::class_<TorchLinear>(module, "Linear")
      .def(
          "__init__",
          [](TorchLinear* linear, const TorchTensor& weight, const TorchTensor& bias) {
            if (nb::isinstance<PackedWeight>(weight)) {
              new (linear) TorchLinear{nb::cast<PackedWeight>(weight), bias};
            } else {
              new (linear) TorchLinear{weight, bias};
            }
          },
          nullable("weight"), nullable("bias"),
          nb::sig("def __init__(self, weight: torch.Tensor | PackedWeight, "
                  "bias: torch.Tensor | None) -> None"));
});

}  // namespace

Linear TorchLinear::view(Call& call) const {
  if (const auto* packed = std::get_if<PackedWeight>(&weight)) return {*packed, call.view(bias)};
  return {call.view(std::get<TorchTensor>(weight)), call.view(bias)};
}

Activation parse_activation(std::string_view name) {
  if (name == "silu") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_tanh") return Activation::gelu_tanh;
  fail_argument("activation must be silu, gelu or gelu_tanh, got {:?}", name);
}

std::optional<Precision> parse_precision(std::optional<std::string_view> name) {
  if (!name) return std::nullopt;
  if (name == "high") return Precision::high;
  if (name == "highest") return Precision::highest;
  fail_argument("precision must be None, high or highest, got {:?}", *name);
}

}  // namespace solkern::python
