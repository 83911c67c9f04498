#pragma once

#include "problems/adapters/adapter.h"
#include "solkern/gated_delta_rule.h"

namespace solkern::eval {

// The benchmark's inputs have heads before tokens.
inline GatedDeltaRuleArgs gated_delta_rule_arguments(const Views& tensors) {
  return {.q = tensors.at("query").transposed(1, 2),
          .k = tensors.at("key").transposed(1, 2),
          .v = tensors.at("value").transposed(1, 2),
          .g = tensors.at("g").transposed(1, 2),
          .beta = tensors.at("beta").transposed(1, 2),
          .scale = scalar(tensors, "scale"),
          .l2_norm = true,
          .variant = DeltaRuleVariant::benchmark,
          .output = tensors.at("output")};
}

}  // namespace solkern::eval
