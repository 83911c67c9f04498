#pragma once

#include <cstddef>
#include <limits>

#include "solkern/context.h"
#include "solkern/state_pool.h"
#include "solkern/tensor.h"

namespace solkern {

// Mamba-2's whole scan. For each token and head, with a state h of P × N:
//   dt ← clamp(softplus(dt + dt_bias));  h ← exp(dt·a)·h + dt·x·bᵀ;  output = (h·c + d∘x) ∘
//   silu(z).
//
// x, b, c and z share one floating-point dtype, and the others have any. P and N are at
// most 256. H is a multiple of G, and head h uses group h / (H / G). There are S sequences: B of
// them, or those that cu_seqlens marks.
struct SsdScanArgs {
  Tensor x{};        // [B, T, H, P]
  Tensor dt{};       // [B, T, H]
  Tensor a{};        // [H]
  Tensor b{};        // [B, T, G, N]
  Tensor c{};        // [B, T, G, N]
  Tensor d{};        // Optional [H] or [H, P]
  Tensor z{};        // Optional [B, T, H, P]
  Tensor dt_bias{};  // Optional [H]
  bool dt_softplus = false;
  float dt_min = 0;
  float dt_max = std::numeric_limits<float>::infinity();
  // Optional [B, T], int32 or int64. Where it changes within a sequence, the state becomes zero.
  Tensor seq_idx{};
  // Optional [S + 1], int32 or int64, rising from 0: where packed sequences start. B is 1. The
  // output of tokens after the last sequence is 0.
  Tensor cu_seqlens{};
  Tensor initial_state{};  // Optional [S, H, P, N]. Zero if absent.

  MutableTensor output{};  // [B, T, H, P]
  // Optional, shaped like initial_state. It may be the same view, to update states in place.
  MutableTensor final_state{};
  // Optional [S]. The states are then pools [slots, H, P, N]: see PoolOptions.
  Tensor state_indices{};
  PoolOptions pool{};
};

SOLKERN_API void ssd_scan(Context& context, const SsdScanArgs& args, Workspace workspace = {});
SOLKERN_API size_t ssd_scan_workspace_size(const Context& context, const SsdScanArgs& args);

// One token of the same recurrence, with no clamp, in float32 arithmetic. Every tensor has any
// floating-point dtype. Give a stride of 0 to an axis along which a parameter does not vary. It
// needs no workspace.
//
// For several tokens, x, dt, b, c, z and output have an axis of tokens after B.
struct SsdStepArgs {
  Tensor x{};        // [B, H, P]
  Tensor dt{};       // [B, H, P]
  Tensor a{};        // [H, P, N]
  Tensor b{};        // [B, G, N]
  Tensor c{};        // [B, G, N]
  Tensor d{};        // Optional [H, P]
  Tensor z{};        // Optional [B, H, P]
  Tensor dt_bias{};  // Optional [H, P]
  bool dt_softplus = false;
  // Optional [B] or [B, S]. The state is then a pool [slots, H, P, N]: see PoolOptions.
  Tensor state_indices{};

  MutableTensor state{};   // [B, H, P, N], updated in place
  MutableTensor output{};  // [B, H, P]
  PoolOptions pool{};      // With no checkpoints.
};

SOLKERN_API void ssd_step(Context& context, const SsdStepArgs& args);

}  // namespace solkern
