// What a kernel asks of a multiprocessor's units.
#pragma once

#include <cstdint>

#include "bound/footprint.h"

namespace ptxsim {

// A warp uses only its own scheduler's quarter of these units.
struct WarpWork {
  int64_t instructions = 0;
  int64_t mma_sync_flops = 0;
  int64_t wgmma_flops = 0;
  int64_t special_functions = 0;
};

struct BlockWork {
  int64_t tcgen05_flops = 0;
  int64_t shared_bytes = 0;  // A bank conflict costs a whole pass of 128.
  int64_t l2_bytes = 0;
  Footprint in_l1{};
};

}  // namespace ptxsim
