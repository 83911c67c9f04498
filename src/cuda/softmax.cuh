#pragma once

#include "cuda/register_tiles.cuh"

namespace solkern::cuda {

// The running maximum of a softmax in base 2 over tiles of keys.
template <int kRows>
class RunningMaximum {
 public:
  using Rows = RowValues<kRows>;

  // Replaces each score by 2^(scale·score − maximum), for scales that are not negative. Returns the
  // factors that bring sums over the earlier tiles to the new maximum.
  template <int kKeys>
  SOLKERN_DEVICE Rows exponentiate(Sums<kRows, kKeys>& scores, const Rows& scales) {
    Rows largest = Rows::all(kLowest);
    scores.for_each(
        [&](float score, Place at) { largest[at.slot] = fmaxf(largest[at.slot], score); });
    const Rows before = maximum_;
    maximum_ = Rows::make([&](int slot) {
      return fmaxf(before[slot], __fmul_rn(scales[slot], maximum_over_lanes<1, 4>(largest[slot])));
    });
    scores.for_each([&](float& score, Place at) {
      score = exp2(fmaf(score, scales[at.slot], -maximum_[at.slot]));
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
