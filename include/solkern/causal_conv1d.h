#pragma once

#include <cstddef>

#include "solkern/context.h"
#include "solkern/state_pool.h"
#include "solkern/tensor.h"

namespace solkern {

// The depthwise convolution that comes before the delta rule and Mamba-2's scan. For each channel:
//   output[t] = bias + Σ over i of weight[i]·x[t − (W − 1) + i], and then SiLU if it is asked for.
//
// A state is a channel's last L inputs, oldest first. W is from 1 to 4, and L from W − 1 to 16.
// Every tensor has any floating-point dtype. There are N sequences: B of them, or those that
// cu_seqlens marks.
struct CausalConv1dArgs {
  Tensor x{};       // [B, channels, T]; a stride of 1 along the channels is fastest
  Tensor weight{};  // [channels, W]
  Tensor bias{};    // Optional [channels]
  bool silu = false;
  // Optional [N + 1], int32 or int64, rising from 0: where packed sequences start. B is 1. The
  // output of tokens after the last sequence is 0.
  Tensor cu_seqlens{};
  Tensor initial_state{};  // Optional [N, channels, L]. Zero if absent.
  // Optional [N] or [N, S]. The states are then pools [slots, channels, L]: see PoolOptions.
  Tensor state_indices{};

  MutableTensor output{};  // [B, channels, T]
  // Optional, shaped like initial_state. It may be the same view, to update states in place.
  MutableTensor final_state{};
  PoolOptions pool{};
};

SOLKERN_API void causal_conv1d(Context& context, const CausalConv1dArgs& args,
                               Workspace workspace = {});
SOLKERN_API size_t causal_conv1d_workspace_size(const Context& context,
                                                const CausalConv1dArgs& args);

}  // namespace solkern
