#pragma once

#include "cuda/gemm/row_blocks.h"
#include "ops/transformer_block/cuda/guard.h"

namespace solkern::cuda {

struct LayerNormParams {
  // A join has more loads than one warp can have on their way.
  constexpr bool takes_block() const {
    return unjoined.sums != nullptr || RowBlocks::is_long(width);
  }

  // What is left to do for the attention layer that wrote x.
  SplitSums unjoined;
  AttentionCheck check;

  View<2> x;
  Normalisation norm;  // Contiguous, and padded as x is.
  Rows target;
  Norms norms;
  DType target_dtype;
  int rows;
  int width;  // x and the target go on to a multiple of 8, with zeros.
  float epsilon;
};

Kernel<LayerNormParams> layer_norm_kernel();

}  // namespace solkern::cuda
