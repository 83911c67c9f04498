// Products that need more than 16-bit operands: each is a rounded part and what that left out.
#pragma once

#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

template <DType kType>
struct HighLowFragment {
  static SOLKERN_DEVICE HighLowFragment of(const FloatFragment& block) {
    const Fragment high = narrow<kType>(block);
    FloatFragment rest = widen<kType>(high);
    rest.for_each([&](float& value, Place at) { value = block[at] - value; });
    return {high, narrow<kType>(rest)};
  }

  SOLKERN_DEVICE HighLowFragment transposed() const {
    return {high.transposed(), low.transposed()};
  }

  Fragment high;
  Fragment low;
};

// 16 bits of precision, with float32's range.
using HighLow = HighLowFragment<DType::bfloat16>;

// The 16×16 of `sums` at (0, column) += a·bᵀ. The product of the low parts is negligible.
template <int kColumns>
SOLKERN_DEVICE void multiply_add(Accumulator<kFragment, kColumns>& sums, int column,
                                 const HighLow& a, const HighLow& b) {
  multiply_add<DType::bfloat16>(sums, 0, column, a.low, b.high);
  multiply_add<DType::bfloat16>(sums, 0, column, a.high, b.low);
  multiply_add<DType::bfloat16>(sums, 0, column, a.high, b.high);
}

}  // namespace solkern::cuda
