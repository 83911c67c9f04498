#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"
#include "cuda/runtime/pool_views.h"

namespace solkern::cuda {

// The kernels take one block for each batch item, head and 16 rows of its state.
struct SsdStepCall {
  static constexpr int kRowsInBlock = 16;

  View<4> x, dt, b, c, z, output;  // With an axis of tokens after the batch.
  View<3> a;
  View<2> d, dt_bias;
  View<4> state;
  PoolViews pool;
  int64_t blocks;
  int tokens;
  Divisor heads;
  Divisor heads_in_group;
  Divisor blocks_in_head;
  int head_size;
  int state_size;
  bool dt_softplus;
};

inline KernelSet<SsdStepCall> ssd_step_kernels("ssd_step_kernel", Bits::same);

}  // namespace solkern::cuda
