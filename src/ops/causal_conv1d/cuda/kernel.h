#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/runtime/pool_views.h"

namespace solkern::cuda {

// One block for each sequence, group of channels and split of its tokens.
struct ConvParams {
  static constexpr int kChannels = 128;  // Of a block.
  static constexpr int kTokens = 16;     // In a tile.
  static constexpr int kTaps = 4;        // A narrower convolution leaves out the first ones.
  static constexpr int kMostState = 16;

  View<3> x, output;
  View<2> weight;
  View<1> bias, cu_seqlens;
  View<3> initial_state, final_state;
  PoolViews pool;
  int64_t tokens;
  int64_t channels;
  Divisor groups;
  Divisor splits;
  int width;
  int state_size;
  bool silu;
};

Kernel<ConvParams> causal_conv1d_kernel();

}  // namespace solkern::cuda
