// Packs kLanes columns of a right operand as scaled int16, one column in each lane. Nothing is then
// summed across a vector, so it is faster than quantize.h's way with rows.
#pragma once

#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The two elements of one word of each column.
struct ElementPairs {
  static HWY_INLINE ElementPairs of_floats(Vector a, Vector b) {
    const auto upper_half = hn::ShiftRight<16>(hn::BitCast(kInt32, a));
    return {hn::Abs(a), hn::Abs(b),
            hn::OddEven(hn::BitCast(kInt16, b), hn::BitCast(kInt16, upper_half))};
  }
  static HWY_INLINE ElementPairs of_bfloat16(Vector words) {
    const auto bits = hn::BitCast(kInt16, words);
    const Vector magnitudes = hn::BitCast(kFloat, hn::And(bits, hn::Set(kInt16, 0x7FFF)));
    return {WidenedBfloat16::element(magnitudes, false), WidenedBfloat16::element(magnitudes, true),
            bits};
  }

  // Magnitudes.
  Vector first;
  Vector second;
  hn::Vec<decltype(kInt16)> signs;  // Negative where the element is.
};

struct QuantizedColumns {
  LaneStatistics statistics;
  Vector corrections;  // See paired_int16.h.
};

// `pairs(word)` is zero past `depth`, up to an even count of words. The words are written kPanel
// apart. Those of a column that cannot be scaled hold anything.
template <class Pairs>
HWY_INLINE QuantizedColumns quantize_columns(Pairs pairs, int64_t depth, Word* to) {
  const int64_t words = round_up(words_for<Int16>(depth), 2);
  MagnitudeSums sums{zeros(), zeros(), zeros()};
  for (int64_t word = 0; word < words; ++word) {
    const ElementPairs elements = pairs(word);
    sums.add(elements.first, elements.second);
  }
  LaneStatistics statistics(sums, depth);
  const Vector factor = statistics.factor;
  const Vector bias = splat(kRoundingBias);
  Vector drift = zeros();
  const auto pack = [&](int64_t word) SOLKERN_INLINE_LAMBDA {
    const ElementPairs elements = pairs(word);
    const Vector a = hn::MulAdd(elements.first, factor, bias);
    const Vector b = hn::MulAdd(elements.second, factor, bias);
    drift = drift + (hn::MulAdd(elements.first, factor, bias - a) +
                     hn::MulAdd(elements.second, factor, bias - b));
    const auto magnitudes = hn::BitCast(kInt16, Int16::pack_right_words(a, b));
    const Vector packed =
        hn::BitCast(kFloat, hn::IfNegativeThenNegOrUndefIfZero(elements.signs, magnitudes));
    store(packed, to + word * kPanel);
    return packed;
  };
  Vector corrections = zeros();
  for (int64_t word = 0; word < words; word += 2) {
    const Vector first = pack(word);
    const Vector second = pack(word + 1);
    if constexpr (kPairsInt16) Int16::multiply_add(first, second, corrections);
  }

  const auto drifts = hn::And(drift * drift > splat(most_squared_drift(depth)), factor > zeros());
  if (HWY_UNLIKELY(!hn::AllFalse(kFloat, drifts))) {
    Vector squares = zeros();
    for (int64_t word = 0; word < words; ++word) {
      const Vector a = coarse_rounding(pairs(word).first * factor);
      const Vector b = coarse_rounding(pairs(word).second * factor);
      squares = squares + hn::MulAdd(a, a, b * b);
    }
    statistics.systematic_error =
        hn::IfThenElse(drifts, splat(kInt16Norm) * hn::Sqrt(squares), statistics.systematic_error);
  }
  return {statistics, corrections};
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
