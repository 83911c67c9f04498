// What the roles of a block of warpgroups.cu share: its parameters, shared memory and barriers.
#pragma once

#include "cuda/ptx/pair_arithmetic.cuh"
#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "cuda/warpgroup/warpgroup.cuh"
#include "ops/ssd_scan/cuda/chunks.cuh"
#include "ops/ssd_scan/cuda/task.cuh"

namespace solkern::cuda::scan {

inline constexpr DType kType = DType::bfloat16;
inline constexpr int kColumns = SsdScanCall::kColumns;
inline constexpr int kBlocksInCluster = 2;

using PanelTile = AlignedTile<kChunk, kColumns>;

struct WarpgroupParams : SsdScanCall {
  // Their coordinates are (column, head or group, token, batch item).
  TensorMap x_map, z_map, b_map, c_map, output_map;
  Divisor blocks_in_segment;
  bool maps_output;    // Otherwise TMA cannot take its strides.
  bool is_in_cluster;  // The block and its neighbour fetch B and C for each other.
};

struct Panel {
  // One of this block's kPanels.
  template <int kPanels>
  static SOLKERN_DEVICE Panel of_block(const WarpgroupParams& p, int index) {
    unsigned head = blockIdx.x % p.blocks_in_segment * kPanels + index;
    const int column = kColumns * p.panels_in_head.take_remainder(head);
    return {head, column};
  }

  unsigned head;
  int column;
};

struct PanelFactors : ChunkFactors {
  // One warp calls this, after `fill`.
  SOLKERN_DEVICE void split_weights() {
    const float* own = to_state + 2 * lane_index();
    const uint32_t high = pack<kType>(own[0], own[1]);
    const float2 rounded = unpack<kType>(high);
    weights[lane_index()] = {high, pack<kType>(own[0] - rounded.x, own[1] - rounded.y)};
  }

  // x ∘ to_state, for the 16 tokens from `first` on, in two instructions for each pair. The high
  // parts alone would add a rounding error that all of a token's elements share.
  SOLKERN_DEVICE Fragment weigh(Fragment x, int first) const {
    SOLKERN_UNROLL
    for (int across = 0; across < 2; ++across) {
      const uint2 weight = weights[(first + 8 * across + lane_column()) / 2];
      SOLKERN_UNROLL
      for (auto& squares : x.squares) {
        uint32_t& pair = squares[across];
        pair = fma_pairs<kType>(pair, weight.x, fma_pairs<kType>(pair, weight.y, 0));
      }
    }
    return x;
  }

  uint2 weights[kChunk / 2];  // The high and the low parts of to_state, for each two tokens.
};

// Warpgroups are in this order: one with the state of each panel, one for the scores if there are
// outputs, and the four helper warps.
template <int kStateColumns, int kPanelsInBlock, Pass kBlocksPass>
struct Block {
  static constexpr int kStateSize = kStateColumns;
  static constexpr int kPanels = kPanelsInBlock;
  static constexpr Pass kPass = kBlocksPass;
  static constexpr bool kHasOutputs = kPass == Pass::outputs;
  static constexpr bool kMayGate = kHasOutputs && kPanels == 1;
  static constexpr int kGroups = kPanels + (kHasOutputs ? 1 : 0);  // That multiply.
  static constexpr int kThreads = (kGroups + 1) * kWarpgroupThreads;
  static constexpr int kStages = kHasOutputs && kPanels == 2 && kStateSize > 64 ? 3 : 4;
  static constexpr int kScoreStages = kHasOutputs ? 2 : 1;

  // The first columns of tensor memory. A left operand takes half its width.
  static constexpr int kWeightedPlace = kStateSize;
  static constexpr int kOutputPlace = kWeightedPlace + kChunk / 2;
  static constexpr int kInputPlace = kOutputPlace + kChunk;
  static constexpr int kRoundedStatePlace = kInputPlace + kChunk / 2;
  static constexpr int kStateGroupColumns = kRoundedStatePlace + kStateSize / 2;
  // Two state groups share their columns, and reach into the half that the score group is given.
  static constexpr int kGroupColumns = kGroups == 3 ? 256 : kStateGroupColumns;
  static constexpr int kGramPlace = std::max(kStateGroupColumns - kGroupColumns, 0);

  struct Stage {
    SOLKERN_DEVICE PanelTile& z() { return panels[1]; }

    AlignedTile<kChunk, kStateSize> b;
    AlignedTile<kChunk, kStateSize> c;
    PanelTile panels[2];  // X, and then Y.
  };

  static SOLKERN_DEVICE Block& get() { return shared_memory<Block>(); }
  SOLKERN_DEVICE Stage& tiles(uint32_t item) { return stages[inputs.stage(item)]; }
  SOLKERN_DEVICE Chunk& chunk(uint32_t item) { return chunks[inputs.stage(item)]; }
  SOLKERN_DEVICE PanelFactors& factors(uint32_t item, int panel) {
    return all_factors[inputs.stage(item)][panel];
  }
  SOLKERN_DEVICE AlignedTile<kChunk, kChunk>& scores(uint32_t item, int panel) {
    return all_scores[item % kScoreStages][panel];
  }

  // One thread calls this.
  SOLKERN_DEVICE void set_up(const Task& own, int blocks_in_cluster) {
    constexpr int kStateWarps = kPanels * kWarpgroupWarps;
    task = own;
    inputs.set_up(1 + kPanels, kHasOutputs ? blocks_in_cluster : kStateWarps);
    outputs.set_up(kStateWarps, 1);
    for (auto& ring : scored) ring.set_up(kWarpgroupWarps, kWarpgroupWarps);
  }

  // Calls visit(item, length) for each of the task's chunks, once `ring` has it.
  template <class Visitor>
  SOLKERN_DEVICE void for_each_chunk(const Ring<kStages>& ring, Visitor visit) {
    // The shuffles show the compiler that lanes agree, so descriptors stay in uniform registers.
    int left = __shfl_sync(kAllLanes, static_cast<int>(task.tokens.length), 0);
    for (uint32_t item = 0; left > 0; ++item) {
      ring.wait_until_filled(item);
      const int length = __shfl_sync(kAllLanes, chunk(item).length, 0);
      left -= length;
      visit(item, length);
    }
  }

  Stage stages[kStages];
  AlignedTile<kChunk, kChunk> all_scores[kScoreStages][kPanels];
  PanelFactors all_factors[kStages][kPanels];
  Chunk chunks[kStages];
  Task task;
  // A stage's tiles, chunk and factors. With outputs, the warp that stores them frees the stage,
  // since everyone else has finished with it by then.
  Ring<kStages> inputs;
  Ring<kStages> outputs;
  Ring<kScoreStages> scored[kPanels];
  WarpgroupStorage<kGroups, kGroupColumns> groups;
};

}  // namespace solkern::cuda::scan
