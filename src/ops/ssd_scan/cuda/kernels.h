#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"
#include "cuda/runtime/pool_views.h"

namespace solkern::cuda {

// A call as its kernels get it: rows are aligned, and padded with zeros.
struct SsdScanCall {
  static constexpr int kColumns = 64;  // In a group of those of x.

  View<4> x, z, output;  // [B, T, H, column groups · 64]
  View<4> b, c;          // [B, T, G, 64 or 128]
  View<3> dt;
  View<2> d, seq_idx;
  View<1> a, dt_bias, cu_seqlens;
  View<4> initial_state, final_state;
  PoolViews pool;
  int64_t blocks;  // One for each sequence, head and group of columns.
  int64_t tokens;
  Divisor heads;
  Divisor heads_in_group;
  Divisor column_groups;
  int head_size;  // Of the states, which are not padded.
  int state_size;
  float dt_min;
  float dt_max;
  bool dt_softplus;
};

// A kernel's `serves` and `cost` must not look at the batch, or a sequence's bits would depend on
// it.
inline KernelSet<SsdScanCall> ssd_scan_kernels("ssd_scan_kernel");

}  // namespace solkern::cuda
