#include "execution/float_formats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ptxsim {
namespace {

int fraction_bits(Type type) {
  if (type.width == 16) return type.kind == Type::brain_float ? 7 : 10;
  return type.width == 32 ? 23 : 52;
}

uint64_t sign_bit(Type type) { return uint64_t{1} << (type.width - 1); }

uint64_t infinity_bits(Type type) { return sign_bit(type) - (uint64_t{1} << fraction_bits(type)); }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

}  // namespace

double decode(uint64_t bits, Type type) {
  if (type.width == 64) return std::bit_cast<double>(bits);
  if (type.width == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.kind == Type::brain_float)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<int>(bits & 1023);
  double magnitude =
      exponent > 0 ? (1024 + fraction) * power_of_two(exponent - 25) : fraction * 0x1p-24;
  if (exponent == 31)
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::toward_zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

uint64_t encode(double value, Type type, Rounding rounding) {
  if (type.width == 64) return std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return sign_bit(type) - 1;  // The GPU's one NaN.
  if (type.width == 32 && rounding == Rounding::nearest_even) return float32_bits(value);
  const uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  if (std::isinf(value)) return sign | infinity_bits(type);

  const int fraction = fraction_bits(type);
  const int least_exponent = 2 - (1 << (type.width - fraction - 2));
  const auto own_exponent = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 2047) - 1023;
  const int exponent = std::max(own_exponent, least_exponent);
  // The count of last places includes the hidden bit, so adding it carries into the exponent.
  const double places = round_to_integer(value * power_of_two(fraction - exponent), rounding);
  const uint64_t magnitude = (static_cast<uint64_t>(exponent - least_exponent) << fraction) +
                             static_cast<uint64_t>(std::abs(places));
  const bool may_overflow =
      rounding == Rounding::nearest_even || rounding == (value > 0 ? Rounding::up : Rounding::down);
  return sign | std::min(magnitude, infinity_bits(type) - (may_overflow ? 0 : 1));
}

const std::vector<float>& values_of_type(Type type) {
  const auto tabulate = [](Type::Kind kind) {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits)
      values[bits] = static_cast<float>(decode(bits, {kind, 16}));
    return values;
  };
  static const std::vector<float> float16 = tabulate(Type::ieee_float);
  static const std::vector<float> bfloat16 = tabulate(Type::brain_float);
  return type.kind == Type::brain_float ? bfloat16 : float16;
}

uint64_t flush_denormal(uint64_t bits, Type type) {
  return (bits & infinity_bits(type)) == 0 ? bits & sign_bit(type) : bits;
}

}  // namespace ptxsim
