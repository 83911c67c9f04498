#pragma once

#include <bit>
#include <cstdint>

namespace solkern::cuda {

// A divisor that the host prepares, so that a kernel divides in two instructions where it would
// take about twenty (Granlund and Montgomery's method). It is from 1 to 2^31 − 1, and dividends are
// from 0 to 2^31 − 1. The size of an empty axis, by which no thread divides, counts as 1.
class Divisor {
 public:
  constexpr explicit Divisor(int64_t value = 1)
      : value_(static_cast<int>(value) < 1 ? 1 : static_cast<int>(value)),
        shift_(static_cast<int>(std::bit_width(static_cast<uint32_t>(value_ - 1)))),
        multiplier_(static_cast<uint32_t>((((int64_t{1} << shift_) - value_) << 32) / value_ + 1)) {
  }

  constexpr int value() const { return value_; }

  friend constexpr int operator/(uint32_t dividend, const Divisor& divisor) {
    const auto high = static_cast<uint32_t>(uint64_t{dividend} * divisor.multiplier_ >> 32);
    return static_cast<int>((high + dividend) >> divisor.shift_);
  }

  friend constexpr int operator%(uint32_t dividend, const Divisor& divisor) {
    return static_cast<int>(dividend) - dividend / divisor * divisor.value_;
  }

  // Splits the lowest digit off an index: returns the remainder, and leaves the quotient.
  constexpr uint32_t take_remainder(uint32_t& index) const {
    const uint32_t remainder = index % *this;
    index = index / *this;
    return remainder;
  }

 private:
  int value_;
  int shift_;
  uint32_t multiplier_;
};

}  // namespace solkern::cuda
