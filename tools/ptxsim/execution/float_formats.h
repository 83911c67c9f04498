// Floats of every width, to and from double, which holds them all exactly.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "parser/syntax.h"

namespace ptxsim {

enum class Rounding { nearest_even, toward_zero, down, up };

// These take the type of one element.
double decode(uint64_t bits, Type type);
uint64_t encode(double value, Type type, Rounding rounding = Rounding::nearest_even);
uint64_t flush_denormal(uint64_t bits, Type type);

double round_to_integer(double value, Rounding rounding);

// Every value of a 16-bit type, by its bits.
const std::vector<float>& values_of_type(Type type);

// encode(), for float32 rounded to nearest.
inline uint64_t float32_bits(double value) {
  return std::isnan(value) ? INT32_MAX : std::bit_cast<uint32_t>(static_cast<float>(value));
}

}  // namespace ptxsim
