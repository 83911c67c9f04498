// Turns a warp's tile of scores into 16-bit weights, 2^(scale·score − shift), with a shift for each
// query. Any shift gives the same softmax, as long as no weight overflows.
#pragma once

#include "cuda/ptx/float_pairs.cuh"
#include "cuda/tile/register_tiles.cuh"
#include "cuda/tile/softmax.cuh"

namespace solkern::cuda {

// Exponents of weights. A query's largest logit gets kPeak when its shift is raised, and later
// logits may keep that shift below kEnd. In float16 that leaves 26 bits under the peak for normal
// weights, and 2^kEnd overflows.
template <DType kType>
struct WeightRange {
  static constexpr float kPeak = kType == DType::float16 ? 12 : -12;
  static constexpr float kEnd = kType == DType::float16 ? 16 : 1;
  static constexpr float kWidth = 128;
  static constexpr float kLeast = kEnd - kWidth;  // Its weight is 0.
  static constexpr float kLargestWeight = kType == DType::float16 ? 65504 : 1;
};

// 2^(scale·score − shift) on the FMA units, within 1.1e-4, for exponents clamped to WeightRange.
// The first FMA clamps as it maps that range to [0, 1]. A NaN gets the weight 0.
template <DType kType>
SOLKERN_DEVICE float2 weights_by_polynomial(float2 scores, float scale, float shift) {
  using Range = WeightRange<kType>;
  const float slope = scale / Range::kWidth;
  const float offset = (-Range::kLeast - shift) / Range::kWidth;
  const float2 place = {fma_saturating(scores.x, slope, offset),
                        fma_saturating(scores.y, slope, offset)};
  // Adding it leaves the nearest whole exponent in the low bits.
  constexpr float kBias = 0x1.8p23F + Range::kLeast;
  const float2 whole = fma_pairs(place, both(Range::kWidth), both(kBias));
  const float2 fraction =
      fma_pairs(place, both(Range::kWidth), fma_pairs(whole, both(-1), both(kBias)));
  float2 near_one = both(0.0550089F);
  for (const float coefficient : {0.2422110F, 0.6932829F, 1.0F}) {
    near_one = fma_pairs(near_one, fraction, both(coefficient));
  }
  const auto times_power = [](float value, float exponent) {
    return __uint_as_float(__float_as_uint(value) + (__float_as_uint(exponent) << 23));
  };
  return {times_power(near_one.x, whole.x), times_power(near_one.y, whole.y)};
}

// A weight is 2^(scale·score − shift). The scales are positive.
template <int kRows>
struct Exponents {
  RowValues<kRows> scales;
  RowValues<kRows> shifts;
};

// Of this lane's scores in each row, or NaN.
template <int kRows, int kKeys>
SOLKERN_DEVICE RowValues<kRows> largest_in_lane(const Accumulator<kRows, kKeys>& scores) {
  return RowValues<kRows>::make([&](int slot) {
    float largest = max_keeping_nan(scores.pair(slot, 0)[0], scores.pair(slot, 0)[1]);
    SOLKERN_UNROLL
    for (int i = 2; i < kKeys / 4; ++i) {
      largest = max_keeping_nan(largest, scores.pair(slot, i / 2)[i % 2]);
    }
    return largest;
  });
}

// From here on the rounding of a logit is a sizeable part of an exponent.
inline constexpr float kHugeLogit = 0x1p20F;

// Whether any of the warp's rows cannot keep its shift for a tile with these largest scores.
template <DType kType, int kRows>
SOLKERN_DEVICE bool needs_raising(const Exponents<kRows>& exponents,
                                  const RowValues<kRows>& largest) {
  bool keeps = true;
  SOLKERN_UNROLL
  for (int slot = 0; slot < RowValues<kRows>::kCount; ++slot) {
    const float shift = exponents.shifts[slot];
    keeps &= fmaf(largest[slot], exponents.scales[slot], -shift) <= WeightRange<kType>::kEnd - 1;
    keeps &= fabsf(shift) <= kHugeLogit;
  }
  return __any_sync(kAllLanes, !keeps);
}

// Raises each shift to what the tile's largest logit needs. Returns the exponents for `scores`,
// which it may have changed. A logit that is NaN or +inf makes its row's exponents NaN.
template <DType kType, int kRows, int kKeys>
SOLKERN_DEVICE Exponents<kRows> raise_shifts(RowValues<kRows>& shifts,
                                             Accumulator<kRows, kKeys>& scores,
                                             const RowValues<kRows>& scales,
                                             const RowValues<kRows>& largest) {
  using Queries = RowValues<kRows>;
  constexpr float kPeak = WeightRange<kType>::kPeak;
  bool is_huge = false;
  shifts = Queries::make([&](int slot) {
    float score = largest[slot];
    for (const int bit : {1, 2}) {
      score = max_keeping_nan(score, __shfl_xor_sync(kAllLanes, score, bit));
    }
    const float logit = __fmul_rn(scales[slot], score);
    is_huge |= fabsf(logit) > kHugeLogit;
    // Rounded towards the logit, whose weight then stays in range however large it is.
    return max_keeping_nan(shifts[slot],
                           kPeak > 0 ? __fsub_ru(logit, kPeak) : __fsub_rd(logit, kPeak));
  });
  if (!__any_sync(kAllLanes, is_huge)) return {scales, shifts};
  // The shift comes from a rounded product. Where that rounding is large, the logits need it too.
  scores.for_each(
      [&](float& score, Place at) { score = __fmul_rn(score, scales[at.slot]) - shifts[at.slot]; });
  return {Queries::all(1), Queries::make([&](int slot) { return shifts[slot] - shifts[slot]; })};
}

// Which weights come from the polynomial, and so spare the special function units. The polynomial
// loses a NaN, so each choice leaves another way for one to show.
enum class Polynomial {
  none,
  // For scores whose maximum was taken: a NaN has then made its row's shift NaN.
  eighth_of_keys,
  quarter_of_keys,
  // The warp's last eight queries, after their first tile. A NaN query showed in that tile, and a
  // NaN key shows in the other queries.
  last_rows
};

// Replaces scores by weights. Returns the sums of this lane's even and odd columns in each row.
template <DType kType, Polynomial kShare, int kRows, int kKeys>
SOLKERN_DEVICE Accumulator<kRows, 8> exponentiate(Accumulator<kRows, kKeys>& scores,
                                                  const Exponents<kRows>& exponents) {
  constexpr int kSlots = RowValues<kRows>::kCount;
  Accumulator<kRows, 8> sums;
  SOLKERN_UNROLL
  for (int i = 0; i < kKeys / 8 * kSlots; ++i) {
    const int across = i / kSlots;
    const int slot = i % kSlots;
    float2& pair = *reinterpret_cast<float2*>(scores.pair(slot, across));
    const float scale = exponents.scales[slot];
    const float shift = exponents.shifts[slot];
    if ((kShare == Polynomial::eighth_of_keys && across % 8 == 7) ||
        (kShare == Polynomial::quarter_of_keys && across % 4 == 3) ||
        (kShare == Polynomial::last_rows && slot == kSlots - 1)) {
      pair = weights_by_polynomial<kType>(pair, scale, shift);
    } else {
      const float2 x = fma_pairs(pair, both(scale), both(-shift));
      pair = {exp2(x.x), exp2(x.y)};
    }
    float2& sum = *reinterpret_cast<float2*>(sums.pair(slot, 0));
    sum = across == 0 ? pair : add_pairs(sum, pair);
  }
  return sums;
}

// This lane's share of each row's total, from the result of exponentiate.
template <int kRows>
SOLKERN_DEVICE RowValues<kRows> lane_totals(const Accumulator<kRows, 8>& sums) {
  return RowValues<kRows>::make(
      [&](int slot) { return sums.pair(slot, 0)[0] + sums.pair(slot, 0)[1]; });
}

// Who adds up a query's weights.
enum class Totals {
  // The tensor cores, as the weights were rounded, so that a rounding that many share cancels.
  by_product,
  // Each lane its own, before the rounding, which then moves the output by at most one rounding
  // more. The four lanes of a row must be summed at the end.
  by_lanes
};

// A tile's 16-bit weights, as mma.sync's left operand.
template <DType kType, int kRows, int kKeys, Totals kTotals>
class TileWeights {
 public:
  using Queries = RowValues<kRows>;

  // The result is right unless overflows().
  template <Polynomial kShare>
  static SOLKERN_DEVICE TileWeights of(Accumulator<kRows, kKeys> scores,
                                       const Exponents<kRows>& exponents) {
    TileWeights tile;
    tile.sums_ = exponentiate<kType, kShare>(scores, exponents);
    tile.weights = Operand<kRows, kKeys>::template load<Side::left>(rounded<kType>(scores));
    if constexpr (kTotals == Totals::by_product) {
      tile.sums_ = {};
      add_product<kType, kKeys>(tile.sums_, tile.weights, Ones{});
    }
    return tile;
  }

  SOLKERN_DEVICE Queries totals() const {
    if constexpr (kTotals == Totals::by_lanes) return lane_totals(sums_);
    return Queries::make([&](int slot) { return sums_.pair(slot, 0)[0]; });
  }

  // Each query's whole total, from a sum of totals().
  static SOLKERN_DEVICE Queries joined(const Queries& totals) {
    if constexpr (kTotals == Totals::by_product) return totals;
    return Queries::make([&](int slot) { return sum_over_lanes<1, 4>(totals[slot]); });
  }

  // In any of the warp's rows. No weight is negative, so one that is too large shows in its sum. A
  // product's sum of float16 weights is then infinite.
  SOLKERN_DEVICE bool overflows() const {
    constexpr bool kShowsInfinity = kType == DType::float16 && kTotals == Totals::by_product;
    constexpr float kMost = WeightRange<kType>::kLargestWeight * (kShowsInfinity ? kKeys : 1);
    float largest = sums_.pair(0, 0)[0];
    SOLKERN_UNROLL
    for (int i = 1; i < 2 * Queries::kCount; ++i) {
      if (kTotals == Totals::by_lanes || i % 2 == 0)
        largest = fmaxf(largest, sums_.pair(i / 2, 0)[i % 2]);
    }
    return __any_sync(kAllLanes, largest > kMost);
  }

  Operand<kRows, kKeys> weights;

 private:
  struct Ones {
    template <Side>
    SOLKERN_DEVICE Fragment fragment(int /*row*/, int /*column*/) const {
      const uint32_t ones = pack<kType>(1, 1);
      return {{{ones, ones}, {ones, ones}}};
    }
  };

  Accumulator<kRows, 8> sums_;
};

}  // namespace solkern::cuda
