// Tensor maps for the products' operands. A box is one slice of some rows, swizzled for the tensor
// cores, and what lies outside the matrix reads as zero.
#pragma once

#include "cuda/gemm/operands.h"

namespace solkern::cuda {

struct MappedMatrix {
  // The driver takes no stride that is negative, or 2^40 bytes for a group of rows.
  bool can_be_mapped() const {
    return columns > 0 && matrix.stride >= columns && matrix.stride < int64_t{1} << 34;
  }

  TensorMap in_order(int box_rows) const;
  // Permuted within groups of 4·run rows, as warp_epilogue.cuh needs. There is no partial group.
  TensorMap in_runs(int box_rows, int run) const;

  Rows matrix;
  int64_t rows;
  int64_t columns;
};

}  // namespace solkern::cuda
