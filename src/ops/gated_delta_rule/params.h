#pragma once

#include <cstdint>

#include "core/call.h"
#include "core/views.h"
#include "solkern/gated_delta_rule.h"

namespace solkern {

inline constexpr int64_t kDeltaChunk = 64;
inline constexpr float kL2NormEpsilon = 1e-6F;

struct GatedDeltaRuleParams {
  const GatedDeltaRuleArgs& args;
  int64_t sequences;
  int64_t tokens;  // T: in each sequence, or in all of them if they are packed
  int64_t key_heads;
  int64_t value_heads;
  int64_t key_size;
  int64_t value_size;
  int64_t slots;  // In each state tensor.
  float scale;
};

template <Isa kIsa>
size_t gated_delta_rule_cpu(const Call& call, const GatedDeltaRuleParams& params);

}  // namespace solkern
