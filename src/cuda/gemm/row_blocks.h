#pragma once

#include "core/arithmetic.h"
#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

// How kernels that keep rows on the chip divide them: a warp takes a short row, and a block a long
// one.
struct RowBlocks {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kColumnsInWarp = 1280;
  static constexpr int kColumnsInBlock = kWarps * kColumnsInWarp;

  static constexpr bool is_long(int64_t columns) { return columns > kColumnsInWarp; }
  static constexpr int64_t count(int64_t rows, bool takes_block) {
    return takes_block ? rows : ceil_div(rows, kWarps);
  }
};

}  // namespace solkern::cuda
