#pragma once

#include "cuda/gemm/operands.h"
#include "cuda/gemm/row_blocks.h"

namespace solkern::cuda {

// float32 matrices to scaled float16, several in one launch.
struct ConvertParams {
  static constexpr int kSharedBytes = RowBlocks::kColumnsInBlock * sizeof(float);

  struct Job {
    const float* source;
    int64_t stride;
    Rows target;  // With no data, the job only records its largest element in `norms`.
    Norms norms;
    int64_t first_block;
    int rows;
    int columns;
  };

  // What a block needs the end of the launch before for.
  enum class Waits { to_start, to_raise_norms, to_end };

  Job jobs[12];  // A transformer block's weights or biases, and its context.
  int job_count;
  int64_t blocks;  // Of the jobs. The launch has at least one.
  Waits waits;
  uint32_t* words_to_clear;
  int64_t word_count;
};

Kernel<ConvertParams> convert_kernel();

}  // namespace solkern::cuda
