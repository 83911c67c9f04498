#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

struct MergeKernelParams {
  View<4> outputs;  // [P, B, H, D]
  View<3> lses;     // [P, B, H]
  View<3> output;
  View<2> lse;
  int64_t parts;
  int64_t heads;
  int64_t columns;
  float bits;  // log₂ of the LSEs' base
};

// One block for each sequence and head.
Kernel<MergeKernelParams> merge_attention_kernel();

}  // namespace solkern::cuda
