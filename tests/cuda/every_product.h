// A kernel that uses each form of product, copy and barrier of src/cuda/warpgroup, in bfloat16:
//
//   for each item i:  scores = q·k[i]ᵀ;  wide = −(wide + scores·k[i])
//   narrow = (scoresᵀ·n + n·n[:32]ᵀ)ᵀ, for each warpgroup's 64 rows of the last scores
#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::test {

struct EveryProduct {
  static constexpr int kGroups = 3;
  static constexpr int kRows = 64;
  static constexpr int kWide = 128;
  static constexpr int kNarrow = 32;

  // Null if the build has no warpgroup kernels.
  static inline cuda::Kernel<EveryProduct> kernel{};

  cuda::TensorMap q;       // [kGroups·kRows, kWide]
  cuda::TensorMap k;       // [items·kRows, kWide]
  cuda::TensorMap n;       // [kRows, kNarrow]
  cuda::TensorMap narrow;  // [kGroups·kNarrow, kRows]
  float* wide;             // [kGroups·kRows, kWide]
  int items;
};

}  // namespace solkern::test
