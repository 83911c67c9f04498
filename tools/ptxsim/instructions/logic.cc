// Logic, shifts and bit fields.
#include <algorithm>

#include "instructions/families.h"

namespace ptxsim {
namespace {

uint64_t low_bits(uint64_t count) { return count < 64 ? (uint64_t{1} << count) - 1 : UINT64_MAX; }

template <size_t kSources, class Function>
Execute bitwise(Decoder& decoder) {
  return elementwise<kSources>(decoder, decoder.take_integer_type(), Function());
}

// Shifts by more than the width give what a shift by the width would.
Execute shift_left(Decoder& decoder) {
  return elementwise<2>(decoder, decoder.take_integer_type(), [](uint64_t a, uint64_t count) {
    return static_cast<uint32_t>(count) < 64 ? a << (count & 63) : 0;
  });
}

Execute shift_right(Decoder& decoder) {
  const Type type = decoder.take_integer_type();
  return elementwise<2>(decoder, type, [=](uint64_t a, uint64_t count) -> uint64_t {
    const auto places = static_cast<uint32_t>(count);
    if (type.is_signed()) return static_cast<int64_t>(type.extend(a)) >> std::min(places, 63U);
    return places < 64 ? type.extend(a) >> places : 0;
  });
}

Execute funnel_shift(Decoder& decoder) {
  const bool goes_left = decoder.require({"l", "r"}) == "l";
  const bool wraps = decoder.require({"wrap", "clamp"}) == "wrap";
  decoder.require({"b32"});
  return elementwise<3>(decoder, kU32, [=](uint32_t low, uint64_t high, uint32_t count) {
    const uint32_t places = wraps ? count & 31 : std::min(count, 32U);
    return goes_left ? (high << 32 | low) << places >> 32 : (high << 32 | low) >> places;
  });
}

template <int (*kCount)(uint64_t, Type)>
Execute count_bits(Decoder& decoder) {
  const Type type = decoder.take_integer_type();
  return elementwise<1>(decoder, type, [=](uint64_t a) { return kCount(type.extend(a), type); });
}
int ones(uint64_t value, Type /*type*/) { return std::popcount(value); }
int leading_zeros(uint64_t value, Type type) { return std::countl_zero(value) - 64 + type.width; }

// The highest set bit, or the shift that would bring it to the top. All ones if there is none.
Execute find_bit(Decoder& decoder) {
  const bool gives_shift = decoder.take("shiftamt");
  const Type type = Type::named(decoder.require({"u32", "u64"})).value();
  return elementwise<1>(decoder, type, [=](uint64_t a) -> uint64_t {
    const int zeros = leading_zeros(type.extend(a), type);
    if (zeros == type.width) return UINT32_MAX;
    return gives_shift ? zeros : type.width - 1 - zeros;
  });
}

Execute reverse_bits(Decoder& decoder) {
  const Type type = decoder.take_integer_type();
  return elementwise<1>(decoder, type, [=](uint64_t a) {
    uint64_t reversed = 0;
    for (int bit = 0; bit < type.width; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  });
}

Execute extract_field(Decoder& decoder) {
  const Type type = decoder.take_integer_type();
  return elementwise<3>(decoder, type, [=](uint64_t a, uint8_t start, uint8_t length) -> uint64_t {
    const int inside = std::clamp<int>(type.width - start, 0, length);
    const uint64_t field = inside > 0 ? a >> start & low_bits(inside) : 0;
    if (!type.is_signed() || length == 0) return field;
    const bool is_negative = (a >> std::min(start + length - 1, type.width - 1) & 1) != 0;
    return is_negative ? field | ~low_bits(inside) : field;
  });
}

Execute insert_field(Decoder& decoder) {
  return elementwise<4>(decoder, decoder.take_integer_type(),
                        [](uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
                          if (start >= 64) return into;
                          const uint64_t mask = low_bits(length) << start;
                          return (into & ~mask) | (field << start & mask);
                        });
}

// Each selector picks one of eight bytes, or with its top bit, that byte's sign.
Execute permute_bytes(Decoder& decoder) {
  decoder.require({"b32"});
  return elementwise<3>(decoder, kU32, [](uint32_t low, uint64_t high, uint64_t selectors) {
    uint64_t result = 0;
    for (int i = 0; i < 4; ++i) {
      const uint64_t selector = selectors >> 4 * i;
      const uint64_t byte = (high << 32 | low) >> 8 * (selector & 7) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  });
}

// Bit 4a + 2b + c of the table is the result for the bits a, b and c.
Execute look_up_bits(Decoder& decoder) {
  decoder.require({"b32"});
  return elementwise<4>(decoder, kU32, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  });
}

}  // namespace

Family logic_instructions() {
  return {{"and", bitwise<2, std::bit_and<uint64_t>>},
          {"or", bitwise<2, std::bit_or<uint64_t>>},
          {"xor", bitwise<2, std::bit_xor<uint64_t>>},
          {"not", bitwise<1, std::bit_not<uint64_t>>},
          {"lop3", look_up_bits},
          {"shl", shift_left},
          {"shr", shift_right},
          {"shf", funnel_shift},
          {"popc", count_bits<ones>},
          {"clz", count_bits<leading_zeros>},
          {"bfind", find_bit},
          {"brev", reverse_bits},
          {"bfe", extract_field},
          {"bfi", insert_field},
          {"prmt", permute_bytes}};
}

}  // namespace ptxsim
