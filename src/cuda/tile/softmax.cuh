// What every softmax in base 2 over pieces of the keys needs.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/warp.cuh"

namespace solkern::cuda {

// A tensor core cuts each product off at about 2^−24 of the sum that it joins, so after a dominant
// key the small weights would be lost. Sums therefore start again from zero after this many keys,
// which limits the loss to 2.4e-4 of the dominant key's term.
inline constexpr int kKeysInSegment = 4096;

// What to multiply a weighted sum by. With no keys it stays 0.
SOLKERN_DEVICE float normaliser(float total) { return total == 0 ? 0 : reciprocal(total); }

// Kahan's summation. A plain sum that holds one large term would absorb many small ones.
class CompensatedSum {
 public:
  // this = factor·this + term
  SOLKERN_DEVICE void scale_and_add(float factor, float term) {
    const float earlier = __fmul_rn(sum_, factor);
    const float added = fmaf(-factor, error_, term);
    sum_ = earlier + added;
    error_ = (sum_ - earlier) - added;
  }

  SOLKERN_DEVICE float value() const { return sum_; }

 private:
  float sum_ = 0;
  float error_ = 0;
};

// Joins the outputs of attention over at most a few hundred parts of the keys. It keeps a running
// mean, which cannot overflow.
class PartMerger {
 public:
  // Replaces each part's LSE by its share of the new mean, and returns the old mean's share.
  template <int kParts>
  SOLKERN_DEVICE float add(float (&lses)[kParts]) {
    float largest = largest_;
    for (const float lse : lses) largest = fmaxf(largest, lse);
    const float earlier = total_against(largest);
    float added = 0;
    for (float& lse : lses) added += lse = exp2(lse - largest);
    largest_ = largest;
    total_ = earlier + added;
    const float factor = normaliser(total_);
    for (float& lse : lses) lse *= factor;
    return earlier * factor;
  }

  // Joins the lanes whose indices differ in the bits from kFirst up. Returns this lane's share.
  template <int kFirst>
  SOLKERN_DEVICE float join_lanes() {
    const float largest = maximum_over_lanes<kFirst>(largest_);
    const float own = total_against(largest);
    largest_ = largest;
    total_ = sum_over_lanes<kFirst>(own);
    return own * normaliser(total_);
  }

  SOLKERN_DEVICE float lse() const { return largest_ + log2(total_); }

 private:
  SOLKERN_DEVICE float total_against(float largest) const {
    return total_ * exp2(largest_ - largest);
  }

  float largest_ = kLowest;  // Not −inf, which would make NaN of an empty part.
  float total_ = 0;
};

}  // namespace solkern::cuda
