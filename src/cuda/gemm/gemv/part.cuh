// What a warp multiplies at a time: 128 bytes of each of 16 rows, of both operands.
#pragma once

#include "cuda/gemm/gemm.h"
#include "cuda/tile/high_low.cuh"
#include "cuda/tile/shared_tiles.cuh"

namespace solkern::cuda::gemv {

using WarpPart = SwizzledTile<kFragment, kSlice>;

// A WarpPart in registers.
template <DType kType>
struct PartOperand {
  template <Side kSide>
  static SOLKERN_DEVICE PartOperand load(const WarpPart& part) {
    return {Operand<kFragment, kSlice>::load<kSide>(from(part))};
  }

  SOLKERN_DEVICE void multiply_into(FloatFragment& sums, const PartOperand& weight) const {
    add_product<kType, kSlice>(sums, operand, weight.operand);
  }

  Operand<kFragment, kSlice> operand;
};

// ldmatrix gives each lane whole floats. They are not in the order of a 16-bit fragment's columns,
// but both operands have the same order, which is all that a sum needs.
template <>
struct PartOperand<DType::float32> {
  static constexpr int kSteps = kSlice / 2 / kFragment;

  template <Side kSide>
  static SOLKERN_DEVICE PartOperand load(const WarpPart& part) {
    const auto words = Operand<kFragment, kSlice>::load<kSide>(from(part));
    PartOperand operand;
    SOLKERN_UNROLL
    for (int i = 0; i < 4 * kSteps; ++i) {
      const int down = i % 2;
      const int across = i / 2 % 2;
      const uint32_t* pair = words.fragments[0][i / 2].squares[down];
      HighLow& step = operand.steps[i / 4];
      step.high.squares[down][across] = pair[0] >> 16 | (pair[1] & kHighBits);
      step.low.squares[down][across] = pack<DType::bfloat16>(rest_of(pair[0]), rest_of(pair[1]));
    }
    return operand;
  }

  SOLKERN_DEVICE void multiply_into(FloatFragment& sums, const PartOperand& weight) const {
    SOLKERN_UNROLL
    for (int i = 0; i < kSteps; ++i) multiply_add(sums, 0, steps[i], weight.steps[i]);
  }

  // The high term is cut off, since rounding would make the largest floats infinite.
  static constexpr uint32_t kHighBits = 0xFFFF0000;
  static SOLKERN_DEVICE float rest_of(uint32_t bits) {
    return __uint_as_float(bits) - __uint_as_float(bits & kHighBits);
  }

  HighLow steps[kSteps];
};

}  // namespace solkern::cuda::gemv
