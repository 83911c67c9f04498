#pragma once

#include <cstdint>

#include "core/call.h"
#include "solkern/ssd_diagonal.h"

namespace solkern {

struct SsdDiagonalParams {
  const SsdDiagonalArgs& args;
  int64_t batch;
  int64_t chunks;
  int64_t length;
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state_size;
};

template <Isa kIsa>
size_t ssd_diagonal_cpu(const Call& call, const SsdDiagonalParams& params);

}  // namespace solkern
