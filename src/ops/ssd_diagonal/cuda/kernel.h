#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct SsdDiagonalKernelParams {
  static constexpr int kPanel = 64;      // The columns of x, b or c that are fetched at a time.
  static constexpr int kMostPanels = 8;  // Of x, for one block.
  static constexpr int kMostRows = 128;  // For one block.

  View<5> x;  // [B, chunks, L, H, panels in a head · 64]
  View<4> a;  // [B, H, chunks, L]
  View<5> b;  // [B, chunks, L, G, state panels · 64]
  View<5> c;
  View<5> output;
  unsigned chunks;
  unsigned groups;
  unsigned blocks_in_group;  // That share its heads' panels.
  unsigned row_spans;        // Blocks that share the chunk's rows.
  int length;
  int heads_in_group;
  int panels_in_head;
  int panels_in_block;
  int state_panels;
};

// For chunks of up to `length` tokens.
Kernel<SsdDiagonalKernelParams> ssd_diagonal_kernel(DType dtype, int64_t length);

}  // namespace solkern::cuda
