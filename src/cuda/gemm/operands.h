// The 16-bit operands of linear layers, as kernels see them.
//
// For float32 tensors they are float16, with a power of two for each row that keeps it in range.
// A row that comes from memory is scaled by its largest element. A row that an epilogue writes
// cannot be, so its scale comes from a bound: |x·w + b| ≤ ‖x‖·‖w‖ + |b|.
#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct Rows {
  uint16_t* data;
  int64_t stride;
  float* scales;  // What each row must be multiplied by. Null for 16-bit tensors.
};

// The largest L2 norm in each group of rows, which kernels raise from 0. Rows that are not finite
// do not count. Null for 16-bit tensors.
struct Norms {
  float* largest;
  unsigned rows_in_group;
};

// Both widths of the weight are multiples of 8.
struct Layer {
  Rows weight;
  View<1> bias;
  const float* weight_norm;  // The largest of any row.
  const float* bias_peak;
};

}  // namespace solkern::cuda
