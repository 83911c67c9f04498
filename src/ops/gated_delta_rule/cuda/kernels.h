#pragma once

#include "cuda/runtime/kernel_set.h"
#include "cuda/runtime/pool_views.h"
#include "cuda/tile/segmentation.h"
#include "ops/gated_delta_rule/cuda/variant.h"

namespace solkern::cuda {

// What the scan needs to know of one chunk and value head, other than q, k and v.
struct alignas(128) PreparedChunk {
  static constexpr int kTokens = 64;
  static constexpr int kBlocks = 4;  // Of 16 tokens.

  // 16×16 of a matrix, as a warp's HighLow fragment.
  using Words = uint32_t[8 * kWarpSize];

  // With A = K·Kᵀ ∘ D, and the norms and the scale in Q and K:
  Words inverses[kBlocks];  // (I + diag(β)·strictly lower A)⁻¹·diag(β), for each diagonal block
  Words overlaps[kBlocks * (kBlocks - 1) / 2];  // −A, below the diagonal blocks
  Words scores[kBlocks * (kBlocks + 1) / 2];    // Q·Kᵀ ∘ D, on and below the diagonal

  // A factor for each token. The scan reads q and k as they came, so these hold their norms.
  float recall[kTokens];  // Of K·S
  float query[kTokens];   // Of Q·S
  float update[kTokens];  // Of the token's part in the next state, over key_scale
  // Only for float16, and of that type: a power of two that brings the key near unit length.
  uint16_t key_scale[kTokens];
  float state_decay[kWarpSize];  // exp(d₆₃), repeated to fill its line
};

struct DeltaKernelParams {
  // Of the kernels' q, k and state.
  int padded_key_size() const { return key_size <= 64 ? 64 : 128; }
  int64_t blocks_of(int columns) const {
    return segmentation.numbers * value_heads * ((value_size + columns - 1) / columns);
  }
  // Of this pass: one for each segment, value head and group of columns.
  int64_t tasks() const {
    return (finds_maps ? segmentation.places : segmentation.numbers) * value_heads * column_groups;
  }
  constexpr bool may_split() const { return segmentation.places > 0; }
  constexpr bool keeps_last_state() const { return finds_maps || final_state.data != nullptr; }

  View<4> q;  // [B, T, H, padded key size]
  View<4> k;
  View<4> v;  // [B, T, HV, column groups · a block's columns]
  View<3> g;
  View<3> beta;
  View<1> a_log;
  View<1> dt_bias;
  View<1> cu_seqlens;
  View<4> output;
  View<4> initial_state;  // [slots, HV, V, K], since a warp holds Sᵀ.
  View<4> final_state;
  PoolViews pool;
  int64_t sequences;
  int64_t tokens;
  unsigned chunks_in_sequence;  // At most, if they are packed.
  unsigned key_heads;
  unsigned value_heads;
  unsigned column_groups = 0;
  int key_size;  // Of the states, which are not padded.
  int value_size;
  int padded_value_size = 0;  // To whole blocks.
  float scale;
  float beta_limit;  // β is this times the sigmoid of beta, or beta itself if this is 0.
  bool l2_norm;
  DeltaVariant variant;

  // For sequences that are split, as split.h describes.
  Segmentation segmentation{};
  View<4> segment_states{};  // [places, HV, rows, padded key size]: Sᵀ, and then Mᵀ.
  int segment_state_rows = 0;
  bool finds_maps = false;  // This pass fills segment_states, and has no output.

  // [chunks of all sequences, HV]. Null if the scan prepares its own chunks.
  PreparedChunk* prepared = nullptr;
  // Whether the scan has room to fetch the next prepared chunk while it uses one.
  bool has_two_stages = false;
};

// A kernel that takes the states through the tokens, with one block for each segment, value head
// and group of value columns.
struct DeltaKernelEntry {
  std::string_view name;
  int columns;  // In a block. The plan pads v and the output to a multiple.
  bool (*serves)(const DeviceInfo&, const DeltaKernelParams&);
  // Roughly, a chunk's time on the busiest multiprocessor, in tensor-core instructions.
  double (*cost)(const DeviceInfo&, const DeltaKernelParams&);
  void (*launch)(LaunchPlan&, const DeltaKernelParams&);
  bool needs_rising_strides = false;  // Of q, k and v, for tensor maps.
};

inline KernelSet<DeltaKernelParams, DeltaKernelEntry> delta_kernels("delta_columns", Bits::same);

// Kernels of other bits than those. So neither `serves` nor `cost` may look at the batch. The entry
// "mma" stands for all of delta_kernels.
inline KernelSet<DeltaKernelParams, DeltaKernelEntry> delta_families("delta_products",
                                                                     Bits::may_differ,
                                                                     {"mma", "warpgroup"});

// Takes the workspace for p.prepared, and fills it.
PreparedChunk* launch_delta_first_pass(LaunchPlan& plan, const DeltaKernelParams& p);

}  // namespace solkern::cuda
