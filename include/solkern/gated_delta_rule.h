#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/state_pool.h"
#include "solkern/tensor.h"

namespace solkern {

enum class DeltaRuleVariant {
  // The recurrence of Qwen3-Next and Qwen3.5. Value head h uses key head h / (HV / H).
  models,
  // SOL-ExecBench's problem, which is not that recurrence: see docs/ops.md.
  benchmark,
};

// What is applied to beta. Twice the sigmoid allows negative eigenvalues.
enum class BetaActivation { none, sigmoid, twice_sigmoid };

// For each token:  S ← exp(g)·S;  u = beta·(v − Sᵀk);  S ← S + k·uᵀ;  output = scale·Sᵀq.
//
// q, k and v share one floating-point dtype, and the others have any. K and V are at most 256, and
// HV is a multiple of H. There are N sequences: B of them, or those that cu_seqlens marks.
struct GatedDeltaRuleArgs {
  Tensor q{};                    // [B, T, H, K]
  Tensor k{};                    // [B, T, H, K]
  Tensor v{};                    // [B, T, HV, V]
  Tensor g{};                    // Optional [B, T, HV]: the decay's natural log. 0 if absent.
  Tensor beta{};                 // Optional [B, T, HV]. 1 if absent.
  std::optional<float> scale{};  // K^-0.5 if unset
  bool l2_norm = false;          // Multiply rows of q and k by 1 / sqrt(Σx² + 1e-6) first.
  DeltaRuleVariant variant = DeltaRuleVariant::models;
  // Optional [N + 1], int32 or int64, rising from 0: where packed sequences start. B is 1. The
  // output of tokens after the last sequence is 0.
  Tensor cu_seqlens{};
  // Optional [N, HV, K, V]. Zero if absent. For states that lie as [V, K], pass transposed(2, 3).
  Tensor initial_state{};
  // Optional [N] or [N, S]. The states are then pools [slots, HV, K, V]: see PoolOptions.
  Tensor state_indices{};

  MutableTensor output{};  // [B, T, HV, V]
  // Optional, shaped like initial_state. It may be the same view, to update states in place.
  MutableTensor final_state{};
  PoolOptions pool{};

  // Optional [HV]. With a_log, g is raw: the log decay is −exp(a_log)·softplus(g + dt_bias).
  Tensor a_log{};
  Tensor dt_bias{};
  BetaActivation beta_activation = BetaActivation::none;
};

SOLKERN_API void gated_delta_rule(Context& context, const GatedDeltaRuleArgs& args,
                                  Workspace workspace = {});
SOLKERN_API size_t gated_delta_rule_workspace_size(const Context& context,
                                                   const GatedDeltaRuleArgs& args);

}  // namespace solkern
