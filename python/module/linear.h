// The arguments that the ops with linear layers share.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <string_view>
#include <variant>

#include "call.h"
#include "solkern/linear.h"

namespace solkern::python {

// solkern._core.Linear
struct TorchLinear {
  std::variant<PackedWeight, TorchTensor> weight;
  TorchTensor bias;

  Linear view(Call& call) const;
};

Activation parse_activation(std::string_view name);
std::optional<Precision> parse_precision(std::optional<std::string_view> name);

}  // namespace solkern::python
