#pragma once

#include <cstdint>

#include "core/call.h"
#include "core/views.h"
#include "solkern/gated_experts.h"

namespace solkern {

struct GatedExpertsParams {
  int64_t expert_of(int64_t token, int64_t choice) const {
    return index_at(matrix_of(args.expert_indices, {token, choice}).data,
                    args.expert_indices.dtype());
  }

  const GatedExpertsArgs& args;
  int64_t tokens;
  int64_t choices;  // Of each token.
  int64_t experts;
  int64_t width;
  int64_t hidden;
  int64_t outputs;
};

template <Isa kIsa>
size_t gated_experts_cpu(const Call& call, const GatedExpertsParams& params);

}  // namespace solkern
