#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// 2^x on the FMA units, within 1.1e-4, for x that is not much above 0. Keeps NaN, and gives 0 for
// −inf.
SOLKERN_DEVICE float exp2_by_polynomial(float x) {
  constexpr float kBias =
      12582912.0F + 127;  // Leaves the nearest integer, as an exponent, in the low bits.
  x = x < -127 ? -127 : x;
  const float biased = __fadd_rn(x, kBias);
  const float f = x - __fsub_rn(biased, kBias);
  const float near_one = fmaf(fmaf(fmaf(0.0550089F, f, 0.2422110F), f, 0.6932829F), f, 1);
  return near_one * __uint_as_float(__float_as_uint(biased) << 23);
}

// The running maximum of a softmax in base 2 over tiles of keys.
template <int kRows>
class RunningMaximum {
 public:
  using Rows = RowValues<kRows>;

  // Replaces each score by 2^(scale·score − maximum), for scales that are not negative. Returns the
  // factors that bring sums over the earlier tiles to the new maximum. With kSharesWork, one square
  // of scores in eight spares the special-function units.
  template <bool kSharesWork = false, int kKeys>
  SOLKERN_DEVICE Rows exponentiate(Accumulator<kRows, kKeys>& scores, const Rows& scales) {
    Rows largest = Rows::all(kLowest);
    scores.for_each(
        [&](float score, Place at) { largest[at.slot] = fmaxf(largest[at.slot], score); });
    const Rows before = maximum_;
    maximum_ = Rows::make([&](int slot) {
      return fmaxf(before[slot], __fmul_rn(scales[slot], maximum_over_lanes<1, 4>(largest[slot])));
    });
    scores.for_each([&](float& score, Place at) {
      const float x = fmaf(score, scales[at.slot], -maximum_[at.slot]);
      score = kSharesWork && at.across % 8 == 7 ? exp2_by_polynomial(x) : exp2(x);
    });
    return Rows::make([&](int slot) { return exp2(before[slot] - maximum_[slot]); });
  }

  SOLKERN_DEVICE float operator[](int slot) const { return maximum_[slot]; }

 private:
  Rows maximum_ = Rows::all(kLowest);  // Not −inf, which would make NaN of a masked tile.
};

// What to multiply a weighted sum by. With no keys it stays 0.
SOLKERN_DEVICE float normaliser(float total) { return total == 0 ? 0 : reciprocal(total); }

}  // namespace solkern::cuda
