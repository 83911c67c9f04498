#pragma once

#include <cstdint>

#include "core/state_pool.h"
#include "solkern/ssd_scan.h"

namespace solkern {

inline constexpr int64_t kMaxStepSize = 256;

struct SsdStepParams {
  const SsdStepArgs& args;
  Tensor x, dt, b, c, z, output;  // These always have the axis of tokens.
  StatePool pool;
  int64_t batch;
  int64_t tokens;
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state_size;
};

template <Isa kIsa>
void ssd_step_cpu(int threads, const SsdStepParams& params);

}  // namespace solkern
