// The guard of a float32 block. The LayerNorm after each attention layer marks the batch items in
// which underflow may have spoilt that layer, and the last launch computes those again in float32.
#pragma once

#include "cuda/gemm/feed_forward_guard.h"

namespace solkern::cuda {

// A call's words of memory, which start as zero.
struct GuardMarks {
  static constexpr int kAnyItem = 0;
  static constexpr int kTasksTaken = 1;
  static constexpr int kTasksDone = 2;
  static constexpr int kFirstItem = 3;

  uint32_t* words;  // Null if nothing is to be checked.
  int tokens;       // In a batch item.
};

struct AttentionLayers {
  Weights query;
  Weights key;
  Weights value;
  Weights out;
  int heads;
  int head_size;
  int keys;  // In a batch item.
};

struct AttentionCheck {
  GuardMarks marks;
  AttentionLayers layers;
  const float* query_norms;  // Of the layer's inputs, for each batch item.
  const float* source_norms;
};

struct Normalisation {
  View<1> weight;  // Both are optional.
  View<1> bias;
};

struct BlockGuardParams {
  struct AttentionStep {
    Normalisation norm;
    AttentionLayers layers;
    View<2> key_mask;
    View<2> source;
    // Scratch, [batch · keys, outputs of the key layer].
    View<2> k;
    View<2> v;
  };

  // Its x is scratch for each LayerNorm's result, and its residual is the stream.
  FeedForwardGuard feed_forward;
  Normalisation last_norm;
  AttentionStep attention[2];
  GuardMarks marks;
  View<2> x;
  int width;
  float epsilon;
};

Kernel<BlockGuardParams> block_guard_kernel();

}  // namespace solkern::cuda
