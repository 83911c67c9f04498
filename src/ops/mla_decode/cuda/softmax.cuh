// The softmax of a band of 16 heads over its tiles of tokens. Eight lanes take each head, so every
// logit is summed and exponentiated once, and the warps exchange results through shared memory.
#pragma once

#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/softmax.cuh"
#include "ops/mla_decode/cuda/kernels.h"

namespace solkern::cuda::mla {

SOLKERN_DEVICE int team_index() { return threadIdx.x / kThreads; }
SOLKERN_DEVICE int warp_in_team() { return threadIdx.x % kThreads / kWarpSize; }

template <int kTokens>
struct Exchange {
  SwizzledTile<kHeads, 64> weights;  // Only kTokens columns are used.
  // Each warp's sum over its own columns. The padding spreads the rows over the banks.
  float partial_logits[kWarps][kHeads][kTokens + 8];
  // For the output: after a tile, to its new reference; after the last, to the mean.
  float factors[kHeads];
  // Their product since the sums were last set aside, which brings those to the reference.
  float carry_factors[kHeads];
  float lses[kHeads];
};

// A weight is kWeightScale·2^(logit − reference). Moving the reference costs a pass over the
// output, so it follows the largest logit only when that is more than kRise above it.
template <DType kType, int kTokens>
class Softmax {
  static constexpr bool kIsFloat16 = kType == DType::float16;
  // float16 weights use the top of their narrow range. bfloat16 values may be so large that only
  // small weights keep their sum finite.
  static constexpr float kWeightScale = kIsFloat16 ? 0x1p12F : 0x1p-20F;
  static constexpr float kRise = kIsFloat16 ? 3.9F : 8;
  // In float16 the reference also falls to a tile this far below it, whose weights would underflow.
  static constexpr float kFall = 20;
  static constexpr float kMostBelowLargest = 40;  // Keeps the sums finite.

 public:
  // Only the first `count` tokens exist for this lane's head.
  SOLKERN_DEVICE void add_tile(Exchange<kTokens>& exchange, int count, float scale) {
    Logits logits = own_logits(exchange, 0);
    SOLKERN_UNROLL
    for (int warp = 1; warp < kWarps; ++warp) {
      const Logits more = own_logits(exchange, warp);
      SOLKERN_UNROLL
      for (int i = 0; i < kEach; ++i) logits.values[i] += more.values[i];
    }
    float largest = -kInfinity;
    SOLKERN_UNROLL
    for (int i = 0; i < kEach; ++i) {
      float& logit = logits.values[i];
      logit = first_token() + i < count ? __fmul_rn(scale, logit) : -kInfinity;
      largest = fmaxf(largest, logit);
    }
    const float factor = move_reference(maximum_over_lanes<1, kLanes>(largest));
    if (first_token() == 0) {
      exchange.factors[head()] = factor;
      exchange.carry_factors[head()] *= factor;
    }

    Pairs pairs;
    float sum = 0;
    float rounded_sum = 0;
    SOLKERN_UNROLL
    for (int i = 0; i < kEach; i += 2) {
      const float first = kWeightScale * exp2(logits.values[i] - reference_);
      const float second = kWeightScale * exp2(logits.values[i + 1] - reference_);
      pairs.words[i / 2] = pack<kType>(first, second);
      const float2 rounded = unpack<kType>(pairs.words[i / 2]);
      sum += first + second;
      rounded_sum += rounded.x + rounded.y;
    }
    *static_cast<Pairs*>(
        __cvta_shared_to_generic(exchange.weights.address(0, 0, head(), first_token()))) = pairs;
    total_.scale_and_add(factor, sum);
    rounding_ = fmaf(rounding_, factor, rounded_sum - sum);
  }

  // Makes the output and the LSE NaN.
  SOLKERN_DEVICE void spoil() { total_.scale_and_add(1, kNaN); }

  static SOLKERN_DEVICE void restart_carry(Exchange<kTokens>& exchange) {
    if (first_token() == 0) exchange.carry_factors[head()] = 1;
  }

  // The LSE comes from the exact weights. The output is divided by the sum of the rounded ones, so
  // that a rounding which many weights share cancels.
  SOLKERN_DEVICE void finish(Exchange<kTokens>& exchange, float value_scale) const {
    const float total = sum_over_lanes<1, kLanes>(total_.value());
    const float rounding = sum_over_lanes<1, kLanes>(rounding_);
    if (first_token() != 0) return;
    exchange.factors[head()] = value_scale * normaliser(total + rounding);
    exchange.lses[head()] =
        largest_ + log2(total * (1 / kWeightScale) * exp2(reference_ - largest_));
  }

  // A warp has four heads 0, 6, 2 and 4 apart from its first, an order that avoids bank conflicts.
  static SOLKERN_DEVICE int head() {
    const int group = lane_index() / kLanes;
    return warp_in_team() / 2 * 8 + warp_in_team() % 2 + (group / 2 * 2 ^ group % 2 * 6);
  }

 private:
  static constexpr int kLanes = kThreads / kHeads;
  static constexpr int kEach = kTokens / kLanes;

  struct alignas(4 * kEach) Logits {
    float values[kEach];
  };
  struct alignas(2 * kEach) Pairs {
    uint32_t words[kEach / 2];
  };

  static SOLKERN_DEVICE int first_token() { return threadIdx.x % kLanes * kEach; }

  static SOLKERN_DEVICE Logits own_logits(const Exchange<kTokens>& exchange, int warp) {
    return *reinterpret_cast<const Logits*>(&exchange.partial_logits[warp][head()][first_token()]);
  }

  // Returns the factor that brings earlier sums to the new reference: exactly 1 if it stays.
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
