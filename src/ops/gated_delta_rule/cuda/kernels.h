#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

// What the scan needs to know of one chunk and value head, other than q, k and v.
struct PreparedChunk {
  static constexpr int kTokens = 64;
  static constexpr int kLowerBlocks = 10;  // Of 16×16.

  // A factor for each token. Those of q and k include their norms, and q's the scale.
  struct alignas(128) Factors {
    float beta[kTokens];
    float recall[kTokens];   // Of K·S
    float query[kTokens];    // Of Q·S
    float update[kTokens];   // Of the token's part in the next state
    float state[kWarpSize];  // Of the last state; repeated, to fill its line.
  };

  // The lower blocks of two matrices, each a warp's HighLow fragment.
  struct alignas(128) Triangles {
    uint32_t inverse[kLowerBlocks][8 * kWarpSize];  // (I + L)⁻¹
    uint32_t scores[kLowerBlocks][8 * kWarpSize];   // Q·Kᵀ ∘ D
  };

  Factors factors;
  Triangles triangles;
};

struct DeltaKernelParams {
  View<4> q;  // [B, T, H, 64 or 128]
  View<4> k;
  View<4> v;  // [B, T, HV, column groups · a block's columns]
  View<3> g;
  View<3> beta;
  View<1> cu_seqlens;
  View<4> initial_state;
  View<1> state_indices;
  View<4> output;
  View<4> final_state;
  PreparedChunk* prepared;  // [chunks of all sequences, HV]
  int64_t sequences;
  int64_t tokens;
  int64_t slots;
  unsigned chunks_in_sequence;  // If they are not packed.
  unsigned key_heads;
  unsigned value_heads;
  unsigned column_groups;
  int key_size;  // Of the states, which are not padded.
  int value_size;
  float scale;
  bool l2_norm;
  bool is_benchmark;
};

// The value columns that a block of the scan may take, and that one of the step does.
inline constexpr std::array kDeltaScanColumns = {32, 64, 128};
inline constexpr int kDeltaStepColumns = 64;

// `key_size` is 64 or 128. One block for each chunk and key head.
Kernel<DeltaKernelParams> delta_prepare_kernel(DType dtype, int64_t key_size);
// One block for each sequence, value head and group of columns.
Kernel<DeltaKernelParams> delta_scan_kernel(DType dtype, int64_t key_size, size_t columns_option);
Kernel<DeltaKernelParams> delta_step_kernel(DType dtype, int64_t key_size);

}  // namespace solkern::cuda
