#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct SsdStepKernelParams {
  static constexpr int kRowsInBlock = 16;

  View<3> x, dt, a, b, c, z, output;
  View<2> d, dt_bias;
  View<1> state_indices;
  View<4> state;
  int64_t slots;
  unsigned heads;
  unsigned heads_in_group;
  unsigned blocks_in_head;
  int head_size;
  int state_size;
  bool dt_softplus;
};

Kernel<SsdStepKernelParams> ssd_step_kernel(DType state_dtype);

}  // namespace solkern::cuda
