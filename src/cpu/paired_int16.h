// int16 products with half the multiplications, by Winograd's identity of 1968:
//
//   a₀·b₀ + a₁·b₁ = (a₀ + b₁)·(a₁ + b₀) − a₀·a₁ − b₀·b₁
//
// Each of the last two terms, the correction, belongs to one operand, so packing sums it once. Sums
// wrap around in int32 and end exact. AVX2 has no instruction that multiplies and accumulates, so
// this takes no more instructions than plain products do, and three in four can run on any port.
// On Zen 3 it has 1.18 times their rate.
#pragma once

#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

inline constexpr bool kPairsInt16 = HWY_TARGET == HWY_AVX2;
// The sum of two elements must fit.
inline constexpr float kLargestInt16 = kPairsInt16 ? 16383.0F : 32767.0F;
// 8 sums, 4 + 2 operands and 2 factors fill the 16 registers.
inline constexpr int kPairedRows = 4;

// Adds the products of `word` and the next, without the corrections.
template <class Left, class Right>
HWY_INLINE void paired_step([[maybe_unused]] Tile<kPairedRows>& tile,
                            [[maybe_unused]] const Left& left, [[maybe_unused]] const Right& right,
                            [[maybe_unused]] int64_t word) {
#if HWY_TARGET == HWY_AVX2
  const Vector b0 = right(word, 0);
  const Vector c0 = right(word, kLanes);
  const Vector b1 = right(word + 1, 0);
  const Vector c1 = right(word + 1, kLanes);
  SOLKERN_UNROLL
  for (int row = 0; row < kPairedRows; ++row) {
    auto a0 = left(row, word).raw;
    auto a1 = left(row, word + 1).raw;
    auto ab = tile.at(row, 0).raw;
    auto ac = tile.at(row, kLanes).raw;
    decltype(a0) x;
    decltype(a0) y;
    // As intrinsics, g++ would order these so that they spill.
    asm("vpaddw %[b1], %[a0], %[x]\n\t"
        "vpaddw %[b0], %[a1], %[y]\n\t"
        "vpaddw %[c1], %[a0], %[a0]\n\t"
        "vpaddw %[c0], %[a1], %[a1]\n\t"
        "vpmaddwd %[y], %[x], %[x]\n\t"
        "vpmaddwd %[a1], %[a0], %[a0]\n\t"
        "vpaddd %[x], %[ab], %[ab]\n\t"
        "vpaddd %[a0], %[ac], %[ac]"
        : [ab] "+x"(ab), [ac] "+x"(ac), [a0] "+&x"(a0), [a1] "+&x"(a1), [x] "=&x"(x), [y] "=&x"(y)
        : [b0] "x"(b0.raw), [b1] "x"(b1.raw), [c0] "x"(c0.raw), [c1] "x"(c1.raw));
    tile.at(row, 0).raw = ab;
    tile.at(row, kLanes).raw = ac;
  }
#endif
}

// The sum of a₀·a₁ over a row's pairs of words, which are padded with zeros to kLanes.
HWY_INLINE int32_t winograd_correction(const Word* words, int64_t count) {
  if constexpr (!kPairsInt16) return 0;
  const hn::Repartition<uint64_t, FloatTag> pairs;
  Vector sum = zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector both = load(words + i);
    const auto seconds = hn::ShiftRight<32>(hn::BitCast(pairs, both));
    Int16::multiply_add(both, hn::BitCast(kFloat, seconds), sum);
  }
  return hn::ReduceSum(kInt32, hn::BitCast(kInt32, sum));
}

HWY_INLINE Vector winograd_corrected(Vector sum, int32_t of_row, const int32_t* of_columns) {
  if constexpr (!kPairsInt16) return sum;
  const auto correction = hn::Set(kInt32, of_row) + hn::LoadU(kInt32, of_columns);
  return hn::BitCast(kFloat, hn::BitCast(kInt32, sum) - correction);
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
