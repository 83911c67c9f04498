#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "solkern/tensor.h"

namespace solkern::cuda {

struct NamedSize {
  std::string_view name;
  int64_t value;
};

// What a tuning table tells an op's calls apart by. The sizes' names are public, as tables hold
// them.
struct CallShape {
  DType dtype;
  std::array<NamedSize, 8> sizes;  // The unused ones have no name.
  // The op promises that a sequence's bits do not depend on the rest of the batch. A table looks
  // at the whole batch, so its rows may then differ only in settings with Bits::same.
  bool is_batch_invariant = false;
};

}  // namespace solkern::cuda
