#pragma once

#include "cuda/gemm/operands.h"
#include "cuda/tile/elements.cuh"

namespace solkern::cuda {

// The power of two that brings a bound to between 2^14 and 2^15, just below float16's largest.
class Scale {
 public:
  Scale() = default;
  SOLKERN_DEVICE explicit Scale(float bound) {
    exponent_ = 268 - min(max(__float_as_uint(bound) >> 23, 15U), 254U);
  }

  SOLKERN_DEVICE float factor() const { return __uint_as_float(exponent_ << 23); }
  SOLKERN_DEVICE float inverse() const { return __uint_as_float((254 - exponent_) << 23); }

 private:
  uint32_t exponent_;  // Biased.
};

SOLKERN_DEVICE float scale_of(const Rows& rows, int64_t row) {
  return rows.scales != nullptr ? rows.scales[row] : 1;
}

// No output of the layer for this row is larger.
SOLKERN_DEVICE float output_bound(const Layer& layer, const Norms& inputs, unsigned row) {
  return fmaf(inputs.largest[row / inputs.rows_in_group], *layer.weight_norm, *layer.bias_peak);
}

// Floats that are not negative order as their bits do. Looking first spares most atomics.
SOLKERN_DEVICE void raise(const Norms& norms, unsigned row, float norm) {
  float* largest = norms.largest + row / norms.rows_in_group;
  if (norm < kInfinity && norm > *static_cast<volatile float*>(largest)) {
    atomicMax(reinterpret_cast<unsigned*>(largest), __float_as_uint(norm));
  }
}

}  // namespace solkern::cuda
