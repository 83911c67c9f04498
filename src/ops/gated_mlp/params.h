#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/gated_mlp.h"

namespace solkern {

struct GatedMlpParams {
  const GatedMlpArgs& args;
  int64_t tokens;
  int64_t width;
  int64_t hidden;
};

template <Isa kIsa>
size_t gated_mlp_cpu(const Call& call, const GatedMlpParams& params);

}  // namespace solkern
