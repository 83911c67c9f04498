// Kernels that make operands from rows in memory. A warp takes a row.
#pragma once

#include "cuda/gemm/operands.h"

namespace solkern::cuda {

inline constexpr int kRowsInBlock = 4;

// float32 matrices to scaled float16, several in one launch.
struct ConvertParams {
  struct Job {
    const float* source;
    int64_t stride;
    Rows target;  // With no data, the job only raises `norms` to its largest element.
    Norms norms;
    int64_t first_row;  // Counted through all the jobs.
    int columns;
  };

  Job jobs[23];  // A transformer block's weights, biases and context.
  int job_count;
  bool overlaps;  // It has nothing to do with the launch before it, and need not wait for that.
  int64_t rows;
};

struct LayerNormParams {
  View<2> x;
  View<1> weight;
  View<1> bias;
  Rows target;
  Norms norms;
  DType target_dtype;
  int64_t rows;
  int width;  // x and the target go on to a multiple of 8, with zeros.
  float epsilon;
};

Kernel<ConvertParams> convert_kernel();
Kernel<LayerNormParams> layer_norm_kernel();

}  // namespace solkern::cuda
