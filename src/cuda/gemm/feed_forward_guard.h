// A float32 call ends with a guard: a launch that finds the rows whose result underflow in the
// float16 operands may have spoilt, and computes those again in float32. This is what the guards of
// the MLP and the transformer block share.
#pragma once

#include "cuda/gemm/gemm.h"

namespace solkern::cuda {

// output = down(activation(gate(x)) ∘ up(x)) + residual
struct FeedForwardGuard {
  static constexpr int kMostRowsInBlock = 32;

  int64_t blocks() const { return (rows + rows_in_block - 1) / rows_in_block; }

  SplitSums unjoined;  // Of `down`.
  Weights gate;
  Weights up;
  Weights down;
  Activation activation;
  const float* input_norms;  // One for each row.
  View<2> x;
  View<2> residual;  // Optional.
  View<2> output;
  int rows;
  int rows_in_block;
};

// The blocks come in one wave. A join is spread over all of them, but the float32 layers take eight
// rows in the time of one.
inline int rows_in_guard_block(int64_t rows, const SplitSums& unjoined, int64_t multiprocessors) {
  const int64_t even_share = (rows - 1) / (2 * multiprocessors) + 1;
  return static_cast<int>(std::clamp<int64_t>(even_share, unjoined.sums != nullptr ? 1 : 8,
                                              FeedForwardGuard::kMostRowsInBlock));
}

}  // namespace solkern::cuda
