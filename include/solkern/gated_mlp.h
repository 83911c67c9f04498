#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/linear.h"
#include "solkern/tensor.h"

namespace solkern {

// output = down(activation(gate(x)) ∘ up(x))
struct GatedMlpArgs {
  Tensor x{};     // [..., in], any floating-point dtype
  Linear gate{};  // [hidden, in]; for a joint gate and up weight, pass two slices of it
  Linear up{};    // [hidden, in]
  Linear down{};  // [out, hidden]
  Activation activation = Activation::silu;
  std::optional<Precision> precision{};

  MutableTensor output{};  // [..., out], with the dtype of x
};

SOLKERN_API void gated_mlp(Context& context, const GatedMlpArgs& args, Workspace workspace = {});
SOLKERN_API size_t gated_mlp_workspace_size(const Context& context, const GatedMlpArgs& args);

}  // namespace solkern
