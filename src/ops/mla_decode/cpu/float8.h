// Widens rows of an e4m3 cache. float16 and bfloat16 both hold every e4m3 number exactly.
#pragma once

#include "cpu/formats.h"
#include "ops/mla_decode/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// An e4m3 number's bits, moved to float16's places, are that number divided by this.
inline constexpr float kFloat8Unit = 256;

// One for each lane of `tag`. The sign fills the top two bits. Adding 1 to the mantissa carries
// into the lower of them only for NaN, so the sum's bit there, against the sign, is the top
// exponent bit.
template <class Int16Tag>
HWY_INLINE auto load_as_float16_bits(Int16Tag tag, const std::byte* from) {
  const auto bytes =
      hn::LoadU(hn::Rebind<int8_t, Int16Tag>(), reinterpret_cast<const int8_t*>(from));
  const auto moved = hn::ShiftLeft<7>(hn::PromoteTo(tag, bytes));
  return hn::Xor(moved, hn::And(moved + hn::Set(tag, 0x80), hn::Set(tag, 0x4000)));
}

// 2·kLanes elements, each over kFloat8Unit.
struct WidenedFloat8 {
  static HWY_INLINE WidenedFloat8 load(const std::byte* from) {
    constexpr hn::Half<decltype(kInt16)> kHalf;
    constexpr hn::Rebind<hwy::float16_t, FloatTag> kFloat16;
    const auto bits = load_as_float16_bits(kInt16, from);
    return {widen(hn::BitCast(kFloat16, hn::LowerHalf(kHalf, bits))),
            widen(hn::BitCast(kFloat16, hn::UpperHalf(kHalf, bits)))};
  }

  Vector first;
  Vector second;
};

// Packs `count` elements, a multiple of 32, as a left operand.
template <class Format>
HWY_INLINE void pack_float8(const Matrix& row, int64_t count, Word* to) {
  std::byte gathered[kMaxLatent];
  const std::byte* bytes = row.data;
  if (HWY_UNLIKELY(!row.has_contiguous_rows())) {
    for (int64_t i = 0; i < count; ++i) gathered[i] = *row.address(0, i);
    bytes = gathered;
  }
#pragma GCC unroll 2
  for (int64_t column = 0; column < count; column += 2 * kLanes) {
    const WidenedFloat8 values = WidenedFloat8::load(bytes + column);
    store_left<Format>(values.first, values.second, to, column);
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
