#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "execution/grid.h"

namespace ptxsim {

// A block's tensor memory. An address has a lane in its high half and a column in its low one.
class TensorMemory {
 public:
  static constexpr int64_t kLanes = 128;

  // Each of these throws a Stop at what the hardware does not allow.
  uint32_t allocate(int64_t columns);
  void free(uint32_t address, int64_t columns);
  void give_up_allocating() { may_allocate_ = false; }
  void require_all_freed() const;
  // From `column` on, in this lane.
  float* cells(int64_t lane, int64_t column, int64_t columns);

 private:
  std::map<int64_t, int64_t> allocations_;  // Their first columns and their widths.
  std::vector<float> cells_;
  bool may_allocate_ = true;
};

}  // namespace ptxsim
