#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "solkern/context.h"
#include "solkern/linear.h"
#include "solkern/tensor.h"

namespace solkern {

struct LayerNorm {
  Tensor weight{};  // Optional [width], any floating-point dtype
  Tensor bias{};    // Optional [width], any floating-point dtype
};

// out(softmax(query·keyᵀ / sqrt(head size) + key_mask)·value), for head sizes up to 256, or on
// CUDA up to 128.
struct Attention {
  int64_t heads = 0;
  Linear query{};  // [heads · head size, width]
  Linear key{};    // [heads · head size, the width of the keys' source]
  Linear value{};  // Like key.
  Linear out{};    // [width, heads · head size]
  // Optional [B, keys], any floating-point dtype: added to the logits. A query that is left with no
  // key (the mask is −inf throughout, or the context is empty) gets a weighted sum of 0.
  Tensor key_mask{};
};

// A diffusion transformer's block:
//   x += self_attention(norm1(x))
//   x += cross_attention(queries from norm2(x); keys and values from the context)
//   x += down(activation(gate(norm3(x))) ∘ up(norm3(x)))
struct TransformerBlockArgs {
  Tensor x{};        // [B, S, width], any floating-point dtype
  Tensor context{};  // [B, context tokens, context width], with the dtype of x
  LayerNorm norm1{};
  Attention self_attention{};
  LayerNorm norm2{};
  Attention cross_attention{};
  LayerNorm norm3{};
  Linear gate{};  // [hidden, width]: the second half of a GEGLU projection
  Linear up{};    // [hidden, width]: its first half
  Linear down{};  // [width, hidden]
  Activation activation = Activation::gelu;
  float norm_eps = 1e-5F;
  std::optional<Precision> precision{};

  MutableTensor output{};  // [B, S, width], with the dtype of x
};

SOLKERN_API void transformer_block(Context& context, const TransformerBlockArgs& args,
                                   Workspace workspace = {});
SOLKERN_API size_t transformer_block_workspace_size(const Context& context,
                                                    const TransformerBlockArgs& args);

}  // namespace solkern
