#pragma once

#include <cstddef>
#include <optional>

#include "solkern/context.h"
#include "solkern/tensor.h"

namespace solkern {

enum class DeltaRuleVariant {
  // The recurrence of Qwen3-Next and Qwen3.5. Value head h uses key head h / (HV / H).
  models,
  // SOL-ExecBench's problem, which is not that recurrence: see docs/ops.md.
  benchmark,
};

// For each token:  S ← exp(g)·S;  u = beta·(v − Sᵀk);  S ← S + k·uᵀ;  output = scale·Sᵀq.
//
// q, k, v and output share one floating-point dtype. K and V are at most 256, and HV is a multiple
// of H. There are N sequences: B of them, or those that cu_seqlens marks.
struct GatedDeltaRuleArgs {
  Tensor q{};                    // [B, T, H, K]
  Tensor k{};                    // [B, T, H, K]
  Tensor v{};                    // [B, T, HV, V]
  Tensor g{};                    // [B, T, HV], any floating-point dtype: the decay's natural log
  Tensor beta{};                 // [B, T, HV], any floating-point dtype
  std::optional<float> scale{};  // K^-0.5 if unset
  bool l2_norm = false;          // Multiply rows of q and k by 1 / sqrt(Σx² + 1e-6) first.
  DeltaRuleVariant variant = DeltaRuleVariant::models;
  // Optional [N + 1], int32 or int64, rising from 0 to T: where packed sequences start. B is 1.
  Tensor cu_seqlens{};
  // Optional [N, HV, K, V], float32. Zero if absent.
  Tensor initial_state{};
  // Optional [N], int32 or int64. The states are then pools [slots, HV, K, V], and sequence n uses
  // this slot of both. A negative entry is padding: its output is 0 and no slot is touched.
  Tensor state_indices{};

  MutableTensor output{};  // [B, T, HV, V]
  // Optional, shaped like initial_state. It may be the same view, to update states in place.
  MutableTensor final_state{};
};

SOLKERN_API void gated_delta_rule(Context& context, const GatedDeltaRuleArgs& args,
                                  Workspace workspace = {});
SOLKERN_API size_t gated_delta_rule_workspace_size(const Context& context,
                                                   const GatedDeltaRuleArgs& args);

}  // namespace solkern
