// The three formats of a product's operands.
//
// Operands are made of 32-bit words. A word holds kDepth elements that are neighbours along the
// summed axis: one float32, or two 16-bit numbers. A format says how to multiply words and add the
// result to a 32-bit sum, and how to make words of floats:
//
//   pack_left_words(a, b)   one row's 2·kLanes consecutive elements, for a left operand
//   pack_right_words(a, b)  the same columns of two consecutive rows, for a right operand
#pragma once

#include "cpu/arithmetic.h"
#include "cpu/math.h"
#include "cpu/simd.h"

#define SOLKERN_BFLOAT16_DOT (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_ZEN4)

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Words are typed as floats, whatever they hold, so that one set of loads and shuffles serves all.
using Word = float;

struct Float32 {
  static constexpr int kDepth = 1;

  static HWY_INLINE void multiply_add(Vector a, Vector b, Vector& sum) {
    sum = hn::MulAdd(a, b, sum);
  }
  static HWY_INLINE Vector to_float(Vector sum) { return sum; }
};

#if SOLKERN_BFLOAT16_DOT
// The dot products are asm because g++ 12 copies and spills the sums around their intrinsics.
// The sum is copied to a local, since g++ keeps a whole tile in memory if asm names a part of it.
struct Bfloat16 {
  static constexpr int kDepth = 2;

  static HWY_INLINE void multiply_add(Vector a, Vector b, Vector& sum) {
    auto raw = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    sum.raw = raw;
  }
  static HWY_INLINE Vector to_float(Vector sum) { return sum; }
  static HWY_INLINE Vector pack_left_words(Vector a, Vector b) {
    return hn::BitCast(kFloat, hn::OrderedDemote2To(kBfloat16, a, b));
  }
  static HWY_INLINE Vector pack_right_words(Vector a, Vector b) {
    return pack_left_words(hn::InterleaveWholeLower(kFloat, a, b),
                           hn::InterleaveWholeUpper(kFloat, a, b));
  }
};
#else
// With no native dot product, bfloat16 tensors are widened.
using Bfloat16 = Float32;
#endif
static_assert(has_bfloat16_dot(kIsa) == (Bfloat16::kDepth == 2));

// For a kernel that reads words of two bfloat16 elements in place, but multiplies in float32. A
// shift or a mask costs less than writing a float32 copy and reading it back from L2.
struct WidenedBfloat16 {
  static HWY_INLINE Vector element(Vector words, bool is_second) {
    const auto bits = hn::BitCast(kInt32, words);
    return hn::BitCast(
        kFloat, is_second ? hn::And(bits, hn::Set(kInt32, -65536)) : hn::ShiftLeft<16>(bits));
  }
};

// Integers, with int32 sums. The caller scales the operands so that neither overflows, and passes
// the pack functions values with kRoundingBias already added.
struct Int16 {
  static constexpr int kDepth = 2;

  static HWY_INLINE void multiply_add(Vector a, Vector b, Vector& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // See has_fast_int16_dot().
    auto raw = sum.raw;
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    sum.raw = raw;
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    auto raw = sum.raw;
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(products)
        : "v"(a.raw), "v"(b.raw));
    sum.raw = raw;
#else
    const auto products =
        hn::WidenMulPairwiseAdd(kInt32, hn::BitCast(kInt16, a), hn::BitCast(kInt16, b));
    sum = hn::BitCast(kFloat, hn::BitCast(kInt32, sum) + products);
#endif
  }
  static HWY_INLINE Vector to_float(Vector sum) {
    return hn::ConvertTo(kFloat, hn::BitCast(kInt32, sum));
  }
  static HWY_INLINE Vector pack_left_words(Vector a, Vector b) {
    return hn::BitCast(kFloat,
                       hn::ConcatEven(kInt16, hn::BitCast(kInt16, b), hn::BitCast(kInt16, a)));
  }
  static HWY_INLINE Vector pack_right_words(Vector a, Vector b) {
    const auto high = hn::BitCast(kInt16, hn::ShiftLeft<16>(hn::BitCast(kInt32, b)));
    return hn::BitCast(kFloat, hn::OddEven(high, hn::BitCast(kInt16, a)));
  }
};

template <class Format>
constexpr int64_t words_for(int64_t elements) {
  return ceil_div(elements, Format::kDepth);
}

// Writes elements [column, column + 2·kLanes) of a left operand's row.
template <class Format>
HWY_INLINE void store_left(Vector a, Vector b, Word* row, int64_t column) {
  if constexpr (Format::kDepth == 1) {
    store(a, row + column);
    store(b, row + column + kLanes);
  } else {
    store(Format::pack_left_words(a, b), row + column / 2);
  }
}

// Writes kLanes columns of a right operand's rows `even_row` and the next.
template <class Format>
HWY_INLINE void store_right(Vector a, Vector b, Word* columns, int64_t even_row, int64_t stride) {
  if constexpr (Format::kDepth == 1) {
    store(a, columns + even_row * stride);
    store(b, columns + (even_row + 1) * stride);
  } else {
    store(Format::pack_right_words(a, b), columns + even_row / 2 * stride);
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
