#pragma once

#include <cstdint>

namespace solkern {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The size of each piece when `total` is cut into the fewest equal pieces of at most `most`.
constexpr int64_t even_share(int64_t total, int64_t most) {
  return total > 0 ? ceil_div(total, ceil_div(total, most)) : 0;
}

}  // namespace solkern
