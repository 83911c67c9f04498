// The 16-bit operands of linear layers, as kernels see them.
//
// For float32 tensors they are float16, with a power of two for each row that keeps it in range.
// A row that comes from memory is scaled by its largest element. A row that an epilogue writes
// cannot be, so its scale comes from a bound: |x·w + b| ≤ ‖x‖·‖w‖ + |b|. What lies far below a
// row's scale underflows, and scales.cuh says how much that can matter.
//
// Only the main loop for few rows can also take float32 operands as they are.
#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct Rows {
  uint16_t* data;  // Or floats, where the operands are float32.
  int64_t stride;  // In elements.
  float* scales;   // What each row must be multiplied by. Null unless the rows were converted.
};

// The largest L2 norm in each group of rows. A row that is not finite has NaN if it is a group by
// itself, and otherwise does not count. Null for 16-bit tensors.
struct Norms {
  float* largest;
  unsigned rows_in_group;  // With more than one, kernels raise `largest` from 0.
};

// Both widths of the weight are multiples of 8.
struct Layer {
  Rows weight;
  View<1> bias;
  const float* weight_norm;  // The largest of any row.
  const float* bias_peak;    // Null without a bias.
};

// A float32 layer as it came, padded with zeros to multiples of 8.
struct Float32Layer {
  const float* weight;
  int64_t stride;
  const float* bias;
  int outputs;
  int inputs;
};

struct Weights {
  Layer layer;
  int64_t outputs;  // Multiples of 8.
  int64_t inputs;
  Float32Layer float32;  // Empty for 16-bit tensors.
};

}  // namespace solkern::cuda
