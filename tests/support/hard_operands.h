// Seeded matrices of the kinds that defeat scaled integers, for property tests.
#pragma once

#include <array>
#include <cmath>

#include "support/op_test.h"

namespace solkern::test {

// Fills one matrix, row after row. It is sparse, block-structured, heavy-tailed or made of alike
// elements, or a product of several of those. All matrices sort their rows and columns into four
// classes by the same `period`, so that the large part of one can meet the zeros of another.
inline RowFill hard_operand(eval::Random& random, int64_t period) {
  constexpr std::array kFactors = {0.0, 0.0, 1e-4, 1e-2, 0.1, 1.0, 1.0, 1.0, 30.0, 1e3};
  std::array<double, 16> blocks{};
  const bool has_blocks = random.below(2) == 0;
  for (double& block : blocks) block = has_blocks ? kFactors[random.below(kFactors.size())] : 1;
  const int64_t one_in = random.below(3) == 0 ? int64_t{2} << random.below(6) : 1;
  const double tail = random.below(3) == 0 ? random.uniform(0.5, 3) : 0;
  const bool is_alike = random.below(4) == 0;
  return [=, row = int64_t{0}](eval::Random& draw, reference::Row values) mutable {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double value = (is_alike ? 0.7 : draw.normal()) * std::exp(tail * draw.normal());
      values[i] =
          draw.below(one_in) == 0 ? value * blocks[row / period % 4 * 4 + i / period % 4] : 0;
    }
    ++row;
  };
}

// Ones on the diagonal that starts at `first_column`.
inline RowFill identity(int64_t first_column = 0) {
  return [column = first_column](eval::Random&, reference::Row values) mutable {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i == column ? 1 : 0;
    ++column;
  };
}

}  // namespace solkern::test
