// A block of warpgroups.cu's kernel: its teams, its shared memory, and the thread that fills that.
//
// A team multiplies one tile of queries. On Hopper it is a warpgroup with 64 queries. On Blackwell
// it is two warpgroups with 128, since products of 64 rows have half the rate there.
#pragma once

#include "cuda/attention/kernels.h"
#include "cuda/attention/rounds.h"
#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "cuda/warpgroup/warpgroup.cuh"

namespace solkern::cuda::attention_teams {

inline constexpr int kKeys = 128;

// The maps' coordinates are the column, the head, the token and the batch item.
struct Params {
  TensorMap q;
  TensorMap k;
  TensorMap v;
  AttentionParams attention;
  Rounds rounds;
};

template <int kSize, int kGroupsInTeam>
struct Block {
  // As many as registers and tensor memory allow.
  static constexpr int kTeams = (kSize == 64 ? 4 : 3) - kGroupsInTeam;
  static constexpr int kTeamRows = kGroupsInTeam * kWarpgroupRows;
  static constexpr int kGroups = kTeams * kGroupsInTeam;
  static constexpr int kThreads = (kGroups + 1) * kWarpgroupThreads;
  static constexpr int kStages = kSize == 64 ? 4 : 2;
  // In tensor memory the scores come first, then the weights, then the output.
  static constexpr int kOutputColumn = kKeys + kKeys / 2;

  struct Shared {
    AlignedTile<kTeamRows, kSize> q[2][kTeams];
    AlignedTile<kKeys, kSize> k[kStages];
    AlignedTile<kKeys, kSize> v[kStages];
    Ring<2> q_ring;
    Ring<kStages> k_ring;
    Ring<kStages> v_ring;
    WarpgroupStorage<kGroups, kOutputColumn + kSize> groups;
  };
};

// One thread does this.
template <class Block>
SOLKERN_DEVICE void fetch_rounds(const Params& p, typename Block::Shared& shared) {
  uint32_t turn = 0;
  uint32_t tile = 0;
  for (int number = blockIdx.x; number < p.rounds.count(); number += gridDim.x, ++turn) {
    const Round round = p.rounds[number];
    const int item = round.head / p.attention.heads;
    const int head = round.head % p.attention.heads;
    shared.q_ring.wait_until_free(turn);
    auto& queries = shared.q[shared.q_ring.stage(turn)];
    uint64_t* barrier = shared.q_ring.expect_bytes(turn, round.tiles * sizeof(queries[0]));
#pragma unroll 1
    for (int i = 0; i < round.tiles; ++i) {
      rows_of(queries[i])
          .fetch(p.q, barrier, 0, head, (round.first_tile + i) * Block::kTeamRows, item);
    }
#pragma unroll 1
    for (int key = 0; key < p.attention.keys; key += kKeys, ++tile) {
      const auto fetch = [&](auto& ring, auto& tiles, const TensorMap& map) {
        ring.wait_until_free(tile);
        rows_of(tiles[ring.stage(tile)])
            .fetch(map, ring.expect_bytes(tile, sizeof(tiles[0])), 0, head, key, item);
      };
      fetch(shared.k_ring, shared.k, p.k);
      fetch(shared.v_ring, shared.v, p.v);
    }
  }
}

// `Group` is Warpgroup, some of whose members only Blackwell has.
template <class Group, class Product>
SOLKERN_DEVICE void start_as_team(Group& group, const Product& product) {
  if constexpr (kHasTensorMemory) {
    group.start_as_pair(product);
  } else {
    group.start(product);
  }
}

template <class Group>
SOLKERN_DEVICE int first_row_in_team(const Group& group) {
  if constexpr (kHasTensorMemory) return group.first_row_in_pair();
  return group.first_row();
}

}  // namespace solkern::cuda::attention_teams
