#pragma once

#include <algorithm>

#include "instructions/decoder.h"

namespace ptxsim {

// How an instruction reads and writes floats of one type.
struct FloatRules {
  double read(uint64_t bits) const {
    return decode(flushes ? flush_denormal(bits, type) : bits, type);
  }

  uint64_t write(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0.0;  // NaN too becomes 0.
    const uint64_t bits = encode(value, type, rounding);
    return flushes ? flush_denormal(bits, type) : bits;
  }

  // The usual case, which needs none of the above.
  bool are_the_hosts() const {
    return type.width == 32 && !flushes && !saturates && rounding == Rounding::nearest_even;
  }

  Type type;
  bool flushes = false;
  bool saturates = false;
  Rounding rounding = Rounding::nearest_even;
};

}  // namespace ptxsim
