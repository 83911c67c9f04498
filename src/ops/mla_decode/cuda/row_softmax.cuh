// The running softmax of one query row, in base 2. Each of kLanes neighbouring lanes has some of
// every tile's logits.
#pragma once

#include "cuda/ptx/convert.cuh"
#include "cuda/tile/softmax.cuh"

namespace solkern::cuda::mla {

// A weight is kWeightScale·2^(logit − reference). Moving the reference costs a pass over the
// output, so it follows the largest logit only when that is more than kRise above it.
template <DType kType, int kLanes>
class RowSoftmax {
  static constexpr bool kIsFloat16 = kType == DType::float16;
  // float16 weights use the top of their narrow range. bfloat16 values may be so large that only
  // small weights keep their sum finite.
  static constexpr float kWeightScale = kIsFloat16 ? 0x1p12F : 0x1p-20F;
  static constexpr float kRise = kIsFloat16 ? 3.9F : 8;
  // In float16 the reference also falls to a tile this far below it, whose weights would underflow.
  static constexpr float kFall = 20;
  static constexpr float kMostBelowLargest = 40;  // Keeps the sums finite.

 public:
  // Rounds the tile's weights into `pairs`. Returns the factor that brings earlier sums to the new
  // reference: exactly 1 if it stays.
  template <int kCount>
  SOLKERN_DEVICE float add_tile(const float (&logits)[kCount], uint32_t (&pairs)[kCount / 2]) {
    float largest = -kInfinity;
    for (const float logit : logits) largest = fmaxf(largest, logit);
    const float factor = move_reference(maximum_over_lanes<1, kLanes>(largest));
    float sum = 0;
    float rounded_sum = 0;
    SOLKERN_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const float first = kWeightScale * exp2(logits[i] - reference_);
      const float second = kWeightScale * exp2(logits[i + 1] - reference_);
      pairs[i / 2] = pack<kType>(first, second);
      const float2 rounded = unpack<kType>(pairs[i / 2]);
      sum += first + second;
      rounded_sum += rounded.x + rounded.y;
    }
    total_.scale_and_add(factor, sum);
    rounding_ = fmaf(rounding_, factor, rounded_sum - sum);
    return factor;
  }

  // Makes the output and the LSE NaN.
  SOLKERN_DEVICE void spoil() { total_.scale_and_add(1, kNaN); }

  struct Result {
    float to_mean;  // The factor for the weighted sum.
    float lse;
  };

  // The LSE comes from the exact weights. The output is divided by the sum of the rounded ones, so
  // that a rounding which many weights share cancels.
  SOLKERN_DEVICE Result finish(float value_scale) const {
    const float total = sum_over_lanes<1, kLanes>(total_.value());
    const float rounding = sum_over_lanes<1, kLanes>(rounding_);
    return {value_scale * normaliser(total + rounding),
            largest_ + log2(total * (1 / kWeightScale) * exp2(reference_ - largest_))};
  }

 private:
  SOLKERN_DEVICE float move_reference(float largest_in_tile) {
    largest_ = fmaxf(largest_, largest_in_tile);
    const float before = reference_;
    if (largest_in_tile - before > kRise) reference_ = largest_in_tile;
    if (kIsFloat16 && before - largest_in_tile > kFall) reference_ = largest_in_tile;
    if (kIsFloat16) reference_ = fmaxf(reference_, largest_ - kMostBelowLargest);
    return reference_ == before ? 1 : exp2(before - reference_);
  }

  float largest_ = kLowest;  // Not −inf, which would make NaN of a tile of −inf.
  float reference_ = kLowest;
  // Over this lane's tokens.
  CompensatedSum total_;
  float rounding_ = 0;  // What rounding the weights has added to their sum.
};

}  // namespace solkern::cuda::mla
