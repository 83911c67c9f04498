#pragma once

#include <cstddef>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

// Mamba-2's block within each chunk:
//   output[i] = Σ over j ≤ i of (c[i]·b[j]) · exp(a[j+1] + … + a[i]) · x[j].
//
// x, b, c and output share one floating-point dtype. The chunk length L, the head size P and the
// state size N are at most 256. H is a multiple of G, and head h uses group h / (H / G).
struct SsdDiagonalArgs {
  Tensor x{};  // [B, chunks, L, H, P]
  Tensor a{};  // [B, H, chunks, L], any floating-point dtype: each step's log decay, of either sign
  Tensor b{};  // [B, chunks, L, G, N]
  Tensor c{};  // [B, chunks, L, G, N]

  MutableTensor output{};  // [B, chunks, L, H, P]
};

SOLKERN_API void ssd_diagonal(Context& context, const SsdDiagonalArgs& args,
                              Workspace workspace = {});
SOLKERN_API size_t ssd_diagonal_workspace_size(const Context& context, const SsdDiagonalArgs& args);

}  // namespace solkern
