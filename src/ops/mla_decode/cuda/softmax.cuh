// The softmax of a band of 16 heads over its tiles of tokens. Eight lanes take each head, so every
// logit is summed and exponentiated once, and the warps exchange results through shared memory.
#pragma once

#include "cuda/tile/shared_tiles.cuh"
#include "ops/mla_decode/cuda/kernels.h"
#include "ops/mla_decode/cuda/row_softmax.cuh"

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

template <DType kType, int kTokens>
class Softmax {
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
    SOLKERN_UNROLL
    for (int i = 0; i < kEach; ++i) {
      float& logit = logits.values[i];
      logit = first_token() + i < count ? __fmul_rn(scale, logit) : -kInfinity;
    }
    Pairs pairs;
    const float factor = row_.add_tile(logits.values, pairs.words);
    if (first_token() == 0) {
      exchange.factors[head()] = factor;
      exchange.carry_factors[head()] *= factor;
    }
    *static_cast<Pairs*>(
        __cvta_shared_to_generic(exchange.weights.address(0, 0, head(), first_token()))) = pairs;
  }

  SOLKERN_DEVICE void spoil() { row_.spoil(); }

  static SOLKERN_DEVICE void restart_carry(Exchange<kTokens>& exchange) {
    if (first_token() == 0) exchange.carry_factors[head()] = 1;
  }

  SOLKERN_DEVICE void finish(Exchange<kTokens>& exchange, float value_scale) const {
    const auto [to_mean, lse] = row_.finish(value_scale);
    if (first_token() != 0) return;
    exchange.factors[head()] = to_mean;
    exchange.lses[head()] = lse;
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

  RowSoftmax<kType, kLanes> row_;
};

}  // namespace solkern::cuda::mla
