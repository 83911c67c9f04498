// The dtypes and precisions of the ops that take a Precision, with the L2 error that each may have.
#pragma once

#include <optional>
#include <ostream>

#include "core/text.h"
#include "solkern/linear.h"

namespace solkern::test {

struct NumberFormat {
  DType dtype;
  std::optional<Precision> precision;
  double bound;
};

inline constexpr NumberFormat kHigh = {DType::float32, Precision::high, 2e-3};
inline constexpr NumberFormat kHighest = {DType::float32, std::nullopt, 1e-4};
inline constexpr NumberFormat kFloat16 = {DType::float16, std::nullopt, 1e-3};
// Rounding the output alone costs 1.7e-3.
inline constexpr NumberFormat kBfloat16 = {DType::bfloat16, std::nullopt, 5e-3};

inline std::ostream& operator<<(std::ostream& stream, const NumberFormat& format) {
  return stream << to_string(format.dtype) << (format.precision == Precision::high ? " high" : "");
}

}  // namespace solkern::test
