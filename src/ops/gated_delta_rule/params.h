#pragma once

#include <cstdint>

#include "core/state_pool.h"
#include "solkern/gated_delta_rule.h"

namespace solkern {

inline constexpr int64_t kDeltaChunk = 64;
inline constexpr float kL2NormEpsilon = 1e-6F;

struct GatedDeltaRuleParams {
  const GatedDeltaRuleArgs& args;
  Sequences sequences;
  StatePool pool;
  int64_t key_heads;
  int64_t value_heads;
  int64_t key_size;
  int64_t value_size;
  float scale;
  float beta_limit;  // β is this times the sigmoid of beta, or beta itself if this is 0.
};

template <Isa kIsa>
size_t gated_delta_rule_cpu(const Call& call, const GatedDeltaRuleParams& params);

}  // namespace solkern
