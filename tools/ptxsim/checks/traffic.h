// What one warp-wide access costs the memory system.
#pragma once

#include "execution/lanes.h"
#include "ptxsim.h"

namespace ptxsim {

// `bytes` gives each lane's width. No access crosses a sector, since all are aligned.
void count_global(const Lanes& addresses, Mask lanes, const std::array<int, kWarpSize>& bytes,
                  bool writes, Counts& counts);

// Returns the bytes that shared memory serves, with a whole pass for each conflict.
int64_t count_bank_conflicts(const Lanes& addresses, Mask lanes, int bytes, Counts& counts);

}  // namespace ptxsim
