#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct MergeKernelParams {
  View<4> outputs;  // [P, B, H, D]
  View<3> lses;     // [P, B, H]
  View<3> output;
  View<2> lse;
  int64_t parts;
  Divisor heads;
  int64_t columns;
  float bits;  // log₂ of the LSEs' base
  // A power of two of at most 1 / parts. Weights are multiplied by it, so that no sum overflows.
  float weight_scale;
};

// One block for each sequence and head.
Kernel<MergeKernelParams> merge_attention_kernel(DType dtype, int64_t columns);

}  // namespace solkern::cuda
