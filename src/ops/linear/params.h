#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/linear.h"

namespace solkern {

struct LinearParams {
  const LinearArgs& args;
  int64_t tokens;
  int64_t inputs;
  int64_t outputs;
};

template <Isa kIsa>
size_t linear_cpu(const Call& call, const LinearParams& params);

}  // namespace solkern
