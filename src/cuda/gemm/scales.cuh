// The scales of float16 operands, and the most that underflow can cost under them.
//
// In a row with scale s, an element under 2^-14·s underflows, and is then off by up to 2^-25·s.
// Each such element counts as 2^17·s in its row's norm. By Cauchy–Schwarz, underflow in both
// operands so moves a layer's output by at most 2^-41·‖x‖·‖w‖. That is under 2^-26 of the output's
// own scale, so an operand that an epilogue or attention writes is off by under 2.5·2^-25 of its
// scale, all earlier underflow included. docs/numerics.md has the whole argument.
#pragma once

#include "cuda/gemm/operands.h"
#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/elements.cuh"

namespace solkern::cuda {

// The power of two that brings a bound to between 2^14 and 2^15, just below float16's largest.
class Scale {
 public:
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

// What an element adds to the square of its row's norm, in the row's scaled units.
SOLKERN_DEVICE float counted_square(float value, float scaled) {
  return fabsf(scaled) < 0x1p-14F && value != 0 ? 0x1p34F : scaled * scaled;
}

SOLKERN_DEVICE float norm_of(const Norms& norms, unsigned row) {
  return norms.largest[row / norms.rows_in_group];
}

// Floats that are not negative order as their bits do. Looking first spares most atomics.
SOLKERN_DEVICE void record_norm(const Norms& norms, unsigned row, float norm) {
  float* largest = norms.largest + row / norms.rows_in_group;
  if (norms.rows_in_group == 1) {
    *largest = norm;
  } else if (norm > *static_cast<volatile float*>(largest)) {
    atomicMax(reinterpret_cast<unsigned*>(largest), __float_as_uint(norm));
  }
}

// No output of the layer is larger.
SOLKERN_DEVICE float output_bound(const Layer& layer, float input_norm) {
  return fmaf(input_norm, *layer.weight_norm, layer.bias_peak != nullptr ? *layer.bias_peak : 0);
}

// No activation is larger than its argument.
SOLKERN_DEVICE float gated_bound(const Layer& gate, const Layer& up, float input_norm) {
  return output_bound(gate, input_norm) * output_bound(up, input_norm);
}

// Whether undoing the scale of a row of this size could overflow in an epilogue.
SOLKERN_DEVICE bool is_too_large(float norm_or_bound) { return norm_or_bound >= 0x1p78F; }

// 2^10 times the most that underflow can have moved an output of a layer whose inputs were scaled
// for `input_bound`. Even if all errors have one sign, that is under 2^-23·scale·√inputs·‖w‖.
// Attention's weights are each off by up to 2^-37 of the largest, which as independent errors adds
// 2^-22·scale·√keys·‖w‖.
SOLKERN_DEVICE float least_trusted_output(const Weights& weights, float input_bound, int keys = 0) {
  const auto root = [](float count) { return count * reciprocal_root(fmaxf(count, 1)); };
  return Scale(input_bound).inverse() * *weights.layer.weight_norm *
         (0x1p-13F * root(weights.float32.inputs) + 0x1p-12F * root(keys));
}

}  // namespace solkern::cuda
