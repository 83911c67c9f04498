#pragma once

#include "cuda/runtime/kernel_set.h"

namespace solkern::cuda {

// A call as its kernels get it: rows are aligned, and padded with zeros to whole panels.
struct SsdDiagonalCall {
  static constexpr int kPanel = 64;  // Columns of x, b or c.

  View<5> x;  // [B, chunks, L, H, panels in a head · 64]
  View<4> a;  // [B, H, chunks, L]
  View<5> b;  // [B, chunks, L, G, state panels · 64]
  View<5> c;
  View<5> output;
  int64_t batch;
  int64_t chunks;
  int64_t groups;
  int length;
  int heads_in_group;
  int panels_in_head;
  int state_panels;
};

inline KernelSet<SsdDiagonalCall> ssd_diagonal_kernels("ssd_diagonal_kernel");

}  // namespace solkern::cuda
