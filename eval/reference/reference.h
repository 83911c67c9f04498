// Each op in float64, written to be read. They take the ops' own arguments, which must be valid and
// have plain tensors as weights, and return the results instead of writing them.
#pragma once

#include <span>

#include "reference/array.h"
#include "solkern/solkern.h"

namespace solkern::reference {

struct RecurrenceResult {
  Array output;        // [B·T·heads, head size]
  Array final_states;  // By sequence and not by slot
};
// These give each sequence's last state. For the state after fewer tokens, pass fewer.
RecurrenceResult gated_delta_rule(const GatedDeltaRuleArgs& args);
RecurrenceResult ssd_scan(const SsdScanArgs& args);
RecurrenceResult ssd_step(const SsdStepArgs& args);
RecurrenceResult causal_conv1d(const CausalConv1dArgs& args);  // Its output is [B·T, channels].

Array ssd_diagonal(const SsdDiagonalArgs& args);

struct AttentionResult {
  Array output;  // [B·S·H, D]
  Array lse;     // [B·S, H]
};
AttentionResult mla_decode(const MlaDecodeArgs& args);
AttentionResult merge_attention(const MergeAttentionArgs& args);

Array linear(const LinearArgs& args);
Array gated_experts(const GatedExpertsArgs& args);

// These two compute the given rows of the output, which are in rising order.
Array gated_mlp(const GatedMlpArgs& args, std::span<const int64_t> rows);
Array transformer_block(const TransformerBlockArgs& args, std::span<const int64_t> rows);

}  // namespace solkern::reference
