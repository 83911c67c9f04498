// Turns a warp's tile of scores into 16-bit weights, 2^(scale·score − shift), with a shift for each
// query.
#pragma once

#include "cuda/ptx/float_pairs.cuh"
#include "cuda/tile/register_tiles.cuh"
#include "cuda/tile/softmax.cuh"

namespace solkern::cuda {

// 2^x on the FMA units, within 1.1e-4. Keeps NaN, gives 0 for −inf, and stops at 2^127.
SOLKERN_DEVICE float2 exp2_by_polynomial(float2 x) {
  // Adding it leaves the nearest integer, as an exponent, in the low bits.
  constexpr float kBias = 0x1.8p23F + 127;
  x = {clamp_keeping_nan(x.x, -127, 127), clamp_keeping_nan(x.y, -127, 127)};
  const float2 biased = add_pairs(x, both(kBias));
  const float2 fraction = fma_pairs(add_pairs(biased, both(-kBias)), both(-1), x);
  float2 near_one = both(0.0550089F);
  for (const float coefficient : {0.2422110F, 0.6932829F, 1.0F}) {
    near_one = fma_pairs(near_one, fraction, both(coefficient));
  }
  const auto power = [](float bits) { return __uint_as_float(__float_as_uint(bits) << 23); };
  return multiply_pairs(near_one, {power(biased.x), power(biased.y)});
}

// With kUsesPolynomial, one square of scores in eight spares the special function units.
template <DType kType, int kRows, int kKeys, bool kUsesPolynomial>
struct TileWeights {
  using Queries = RowValues<kRows>;
  using Scores = Accumulator<kRows, kKeys>;

  // A query's largest logit so far gets the weight 2^kPeak. In float16 that leaves 26 bits below it
  // for normal weights, and 4 above for the tiles that keep an earlier shift.
  static constexpr float kPeak = kType == DType::float16 ? 12 : 0;

  // Raises each shift to what this tile's largest logit needs. The scales are positive.
  static SOLKERN_DEVICE TileWeights raising(Queries& shifts, Scores& scores, Queries scales) {
    Queries largest = Queries::all(-kInfinity);
    scores.for_each(
        [&](float score, Place at) { largest[at.slot] = fmaxf(largest[at.slot], score); });
    bool is_huge = false;
    shifts = Queries::make([&](int slot) {
      const float logit = __fmul_rn(scales[slot], maximum_over_lanes<1, 4>(largest[slot]));
      is_huge |= fabsf(logit) > 0x1p20F;
      return fmaxf(shifts[slot], __fsub_ru(logit, kPeak));
    });
    // The shift comes from a rounded product. Where that rounding is large, the logits need it too.
    if (__any_sync(kAllLanes, is_huge)) {
      scores.scale_rows(scales);
      scales = Queries::all(1);
    }
    return keeping(shifts, scores, scales);
  }

  // The result is right unless overflows().
  static SOLKERN_DEVICE TileWeights keeping(const Queries& shifts, const Scores& scores,
                                            const Queries& scales) {
    TileWeights tile;
    SOLKERN_UNROLL
    for (int across = 0; across < Scores::kAcross; ++across) {
      SOLKERN_UNROLL
      for (int slot = 0; slot < Queries::kCount; ++slot) {
        const float* pair = scores.pair(slot, across);
        const float2 x = fma_pairs({pair[0], pair[1]}, both(scales[slot]), both(-shifts[slot]));
        const float2 weights = kUsesPolynomial && across % 8 == 7 ? exp2_by_polynomial(x)
                                                                  : float2{exp2(x.x), exp2(x.y)};
        tile.weights.fragments[slot / 2][across / 2].squares[slot % 2][across % 2] =
            pack<kType>(weights.x, weights.y);
      }
    }
    // The tensor cores sum the weights as they were rounded, so a rounding that many share cancels.
    const uint32_t ones = pack<kType>(1, 1);
    const Fragment column_of_ones{{{ones, ones}, {ones, ones}}};
    Accumulator<kRows, 8> sums;
    SOLKERN_UNROLL
    for (int key = 0; key < kKeys; key += kFragment) {
      SOLKERN_UNROLL
      for (int row = 0; row < kRows; row += kFragment) {
        multiply_add<kType>(sums, row, 0, tile.weights.template fragment<Side::left>(row, key),
                            column_of_ones);
      }
    }
    tile.totals = Queries::make([&](int slot) { return sums.pair(slot, 0)[0]; });
    return tile;
  }

  // In any of the warp's rows. No weight is negative, so one that is too large shows in its total:
  // in float16 as infinity, and in bfloat16 long before the sums could reach that.
  SOLKERN_DEVICE bool overflows() const {
    constexpr float kMostTotal = kType == DType::float16 ? 0x1p16F * kKeys : 0x1p12F;
    bool is_over = false;
    for (const float total : totals.values) is_over |= total > kMostTotal;
    return __any_sync(kAllLanes, is_over);
  }

  Operand<kRows, kKeys> weights;
  Queries totals;
};

}  // namespace solkern::cuda
