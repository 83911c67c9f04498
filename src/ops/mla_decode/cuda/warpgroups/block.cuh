// What the roles of attend.cu's block have in common: its parameters and its shared memory.
#pragma once

#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "cuda/warpgroup/warpgroup.cuh"
#include "ops/mla_decode/cuda/gather.cuh"
#include "ops/mla_decode/cuda/shares.cuh"

namespace solkern::cuda::mla::warpgroups {

inline constexpr int kRows = kWarpgroupRows;
inline constexpr int kTokens = 64;
inline constexpr int kStages = 2;
inline constexpr int kOutputGroups = 2;
inline constexpr int kOwnColumns = kLatentSize / kOutputGroups;

struct BlockParams : Params {
  TensorMap ckv_map{};  // Coordinates are (column, slot, page).
  TensorMap kpe_map{};
  int box_rows = 0;  // They divide both a page and a tile. 0 if there are no maps.
  bool prefetches = false;
};

// What the loader says about a tile. It alone reads the page table.
struct TileNote {
  static constexpr int kNoMore = -1;

  int index;   // Within its piece, or kNoMore after the block's last tile.
  int tokens;  // From the tile's first to the sequence's last.
  Destination destination;
  bool ends_piece;
  bool is_valid;  // Of the sequence.
};

struct Shared {
  using Rows = LatentRows<kTokens, AlignedTile>;
  static_assert(kRows == kTokens);

  Rows tokens[kStages];
  Rows queries;
  AlignedTile<kRows, kTokens> weights;
  // With the weights: what brings each row's earlier sums to the weights' reference.
  float factors[kRows];
  // With a piece's last weights.
  float to_means[kRows];
  float lses[kRows];
  TileNote notes[kStages];  // With the tokens.

  Ring<kStages> token_ring;  // These two count tiles,
  Ring<1> weight_ring;
  Ring<1> query_ring;  // and this one pieces.
  Progress progress[kWarpgroupWarps];
  WarpgroupStorage<kOutputGroups + 1, kOwnColumns> groups;
};

SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

// Blocks that take the same tokens are neighbours. So they run side by side, and the later one
// finds the tokens in L2.
SOLKERN_DEVICE int own_part(const Params& p) { return blockIdx.x / p.head_groups; }
SOLKERN_DEVICE int first_head_of_block(const Params& p) {
  return blockIdx.x % p.head_groups * kRows;
}

}  // namespace solkern::cuda::mla::warpgroups
