#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/linear.h"
#include "solkern/tensor.h"

namespace solkern {

// A mixture of gated MLPs, on the CPU only. With e = expert_indices[t, k],
//
//   output[t] = Σ over k of expert_weights[t, k] · down[e](activation(gate[e](x[t])) ∘ up[e](x[t]))
struct GatedExpertsArgs {
  Tensor x{};               // [tokens, in], any floating-point dtype
  Tensor gate{};            // [experts, hidden, in], with the dtype of x, as are the next two
  Tensor up{};              // [experts, hidden, in]
  Tensor down{};            // [experts, out, hidden]
  Tensor expert_indices{};  // [tokens, k], int32 or int64. A negative entry adds nothing.
  Tensor expert_weights{};  // [tokens, k], any floating-point dtype
  Activation activation = Activation::silu;
  std::optional<Precision> precision{};

  MutableTensor output{};  // [tokens, out], with the dtype of x
};

SOLKERN_API void gated_experts(Context& context, const GatedExpertsArgs& args,
                               Workspace workspace = {});
SOLKERN_API size_t gated_experts_workspace_size(const Context& context,
                                                const GatedExpertsArgs& args);

}  // namespace solkern
