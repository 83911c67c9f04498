#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct SsdScanKernelParams {
  static constexpr int kColumns = 64;  // Of x, for one block.

  View<4> x, z, output;  // [B, T, H, column groups · 64]
  View<4> b, c;          // [B, T, G, 64 or 128]
  View<3> dt;
  View<2> d, seq_idx;
  View<1> a, dt_bias, cu_seqlens;
  View<4> initial_state, final_state;
  int64_t tokens;
  unsigned heads;
  unsigned heads_in_group;
  unsigned column_groups;
  int head_size;  // Of the states, which are not padded.
  int state_size;
  float dt_min;
  float dt_max;
  bool dt_softplus;
};

// `state_size` is 64 or 128. One block for each sequence, head and group of columns.
Kernel<SsdScanKernelParams> ssd_scan_kernel(DType dtype, int64_t state_size);

}  // namespace solkern::cuda
