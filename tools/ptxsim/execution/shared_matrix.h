// The operands that wgmma and tcgen05.mma read from shared memory.
#pragma once

#include <vector>

#include "execution/transfers.h"

namespace ptxsim {

// Rows of 16 elements of 16 bits, as a matrix descriptor lays them out.
struct SharedMatrix {
  static constexpr int kDepth = 16;

  // Each throws a Stop at a field whose meaning it does not know.
  static SharedMatrix for_warpgroup(uint64_t descriptor, bool is_transposed);
  static SharedMatrix for_tensor_memory(uint64_t descriptor, bool is_transposed);

  // Returns [kDepth][rows] from this row on. The work in `groups` then holds their bytes.
  std::vector<float> read(Warp& warp, int lane, Block& block, int first_row, int rows, Type type,
                          WorkGroups& groups) const;

  int64_t start;
  int64_t leading_bytes;
  int64_t stride_bytes;
  int64_t swizzle_bytes;  // 16 if there is none.
  bool is_transposed;     // Its rows are neighbours in memory, not its columns.
};

// sums[columns] += left·right, where right is [kDepth][columns] and left has this stride.
void add_row_product(float* sums, const float* left, int64_t stride,
                     const std::vector<float>& right);

}  // namespace ptxsim
