// Keeps NaN and infinity from reaching earlier tokens in a product scores·x. The block of scores on
// the diagonal has zeros where a token meets a later one, but 0·NaN and 0·∞ are NaN. So before that
// block's product:
//
//   if (may_be_non_finite<kType>(x)) move_non_finite<kType, Side::right>(x, y, column);
//
// Earlier tokens then get the bits that any finite x would give them.
#pragma once

#include "cuda/ptx/pair_arithmetic.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// For the whole warp. It is also true of some huge finite values.
template <DType kType, int kCount>
SOLKERN_DEVICE bool may_be_non_finite(const Fragment (&fragments)[kCount]) {
  // Products and sums keep NaN and infinity. In float16, those of ordinary values would overflow.
  uint32_t sums[2] = {};
  SOLKERN_UNROLL
  for (const Fragment& fragment : fragments) {
    SOLKERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const uint32_t(&pairs)[2] = fragment.squares[i];
      sums[i] = kType == DType::bfloat16
                    ? fma_pairs<kType>(pairs[0], pairs[1], sums[i])
                    : fma_pairs<kType>(pairs[0], 0, fma_pairs<kType>(pairs[1], 0, sums[i]));
    }
  }
  constexpr uint32_t kSigns = 0x80008000;
  return __any_sync(kAllLanes,
                    (fma_pairs<kType>(sums[0], 0, fma_pairs<kType>(sums[1], 0, 0)) & ~kSigns) != 0);
}

// Replaces NaN and infinity in `x` with finite numbers, and makes NaN of the sums that they reach:
// those of their own token and of later ones. `x` is the operand on this side, and its columns are
// tokens. The sums are the 16×16 at (0, column).
template <DType kType, Side kSide, int kColumns>
SOLKERN_DEVICE void move_non_finite(Fragment& x, Accumulator<kFragment, kColumns>& sums,
                                    int column) {
  Fragment marks;  // Positive where x is not finite, and otherwise 0.
  SOLKERN_UNROLL
  for (int i = 0; i < 4; ++i) {
    uint32_t& pair = x.squares[i / 2][i % 2];
    // Times 0 those become NaN, whose exponent is all ones, and the others ±0.
    constexpr uint32_t kHighestExponentBits = 0x40004000;
    const uint32_t mark = fma_pairs<kType>(pair, 0, 0) & kHighestExponentBits;
    marks.squares[i / 2][i % 2] = mark;
    pair ^= mark;
  }
  FloatFragment triangle;
  triangle.for_each([](float& value, Place at) { value = at.column <= at.row ? 1 : 0; });
  const Fragment ones = narrow<kType>(triangle);
  FloatFragment reached;
  multiply_add<kType>(reached, 0, 0, kSide == Side::left ? marks : ones,
                      kSide == Side::left ? ones : marks);
  reached.for_each([&](float count, Place at) {
    if (count > 0) sums.pair(at.slot, column / 8 + at.across)[at.in_pair] = kNaN;
  });
}

}  // namespace solkern::cuda
