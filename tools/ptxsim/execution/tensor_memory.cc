#include "execution/tensor_memory.h"

#include <algorithm>
#include <bit>

#include "checks/report.h"

namespace ptxsim {

uint32_t TensorMemory::allocate(int64_t columns) {
  if (columns < 32 || columns > kTensorColumns ||
      !std::has_single_bit(static_cast<uint64_t>(columns))) {
    throw Stop(
        Fault::undefined_behaviour,
        text("tensor memory comes in powers of two from 32 to 512 columns, not {}", columns));
  }
  if (!may_allocate_)
    throw Stop(Fault::undefined_behaviour, "the block has given up allocating tensor memory");
  // From the top, so that code which takes its address to be 0 fails.
  int64_t first = kTensorColumns - columns;
  const auto overlaps = [&](const auto& used) {
    return used.first < first + columns && first < used.first + used.second;
  };
  while (std::any_of(allocations_.begin(), allocations_.end(), overlaps)) first -= columns;
  if (first < 0) throw Stop(Fault::deadlock, "it waits for tensor memory that its own block holds");
  allocations_[first] = columns;
  cells_.resize(kLanes * kTensorColumns);
  for (int64_t lane = 0; lane < kLanes; ++lane)
    std::fill_n(cells(lane, first, columns), columns, std::bit_cast<float>(UINT32_MAX));
  return static_cast<uint32_t>(first);
}

void TensorMemory::free(uint32_t address, int64_t columns) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || found->second != columns) {
    throw Stop(Fault::undefined_behaviour,
               text("{} columns of tensor memory at {} were not allocated", columns, address));
  }
  allocations_.erase(found);
}

void TensorMemory::require_all_freed() const {
  if (!allocations_.empty())
    throw Stop(Fault::undefined_behaviour, "the block exits with tensor memory allocated");
}

float* TensorMemory::cells(int64_t lane, int64_t column, int64_t columns) {
  auto holder = allocations_.upper_bound(column);
  if (lane >= kLanes || holder == allocations_.begin() ||
      (--holder, column + columns > holder->first + holder->second)) {
    throw Stop(Fault::out_of_bounds,
               text("{} columns from {} in lane {} of tensor memory", columns, column, lane));
  }
  return &cells_[lane * kTensorColumns + column];
}

}  // namespace ptxsim
