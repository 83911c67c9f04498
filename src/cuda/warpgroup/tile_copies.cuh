// Into and out of AlignedTiles: by TMA, which one thread starts, and from a warp's registers.
//
// Coordinates are those of runtime/tensor_map.h: the column, then each of the map's other axes. The
// map must be in a __grid_constant__ parameter.
#pragma once

#include "cuda/ptx/shared_access.cuh"
#include "cuda/runtime/tensor_map.h"
#include "cuda/warpgroup/base.cuh"
#include "cuda/warpgroup/shared_operand.cuh"
// These must follow CUTLASS's basic declarations.
#include <cute/arch/copy_sm90_tma.hpp>

namespace solkern::cuda {

using Caching = cute::TMA::CacheHintSm90;

SOLKERN_DEVICE void prefetch_map(const TensorMap& map) {
  cute::prefetch_tma_descriptor(reinterpret_cast<const cute::TmaDescriptor*>(&map));
}

// The rows of a tile from `row` on, a multiple of 8: as many as the map's box has.
template <class Tile>
struct RowsOfTile {
  // Calls copy(box in shared memory, column) for each panel.
  template <class Copy>
  SOLKERN_DEVICE void for_each_box(Copy copy) const {
    SOLKERN_UNROLL
    for (int column = 0; column < Tile::kWidth; column += Tile::kPanel)
      copy(tile.elements + column * Tile::kHeight + row * Tile::kPanel, column);
  }

  // The barrier gets every box's bytes, also for what is outside the tensor and reads as zero.
  template <Caching kCaching = Caching::EVICT_NORMAL, class... Rest>
  SOLKERN_DEVICE void fetch(const TensorMap& map, uint64_t* barrier, int column,
                            Rest... rest) const {
    for_each_box([&](void* box, int offset) {
      cute::SM90_TMA_LOAD::copy(&map, barrier, static_cast<uint64_t>(kCaching), box,
                                column + offset, rest...);
    });
  }

  // To the same place and barrier in each of the cluster's kBlocks blocks.
  template <int kBlocks, Caching kCaching = Caching::EVICT_NORMAL, class... Rest>
  SOLKERN_DEVICE void fetch_for_cluster(const TensorMap& map, uint64_t* barrier, int column,
                                        Rest... rest) const {
    for_each_box([&](void* box, int offset) {
      cute::SM90_TMA_LOAD_MULTICAST::copy(&map, barrier, (1 << kBlocks) - 1,
                                          static_cast<uint64_t>(kCaching), box, column + offset,
                                          rest...);
    });
  }

  // What is outside the tensor is not written. The tile is in use until wait_for_stores.
  template <class... Rest>
  SOLKERN_DEVICE void store(const TensorMap& map, int column, Rest... rest) const {
    for_each_box([&](void* box, int offset) {
      cute::SM90_TMA_STORE::copy(&map, box, column + offset, rest...);
    });
    cute::tma_store_arrive();
  }

  Tile& tile;
  int row;
};

template <class Tile>
SOLKERN_DEVICE RowsOfTile<Tile> rows_of(Tile& tile, int row = 0) {
  static_assert(alignof(Tile) == kSwizzleAlignment);
  return {tile, row};
}

// Until all but the last kPending of this thread's stores have read their tiles. A thread that has
// stored must wait before its block ends.
template <int kPending = 0>
SOLKERN_DEVICE void wait_for_stores() {
  cute::tma_store_wait<kPending>();
}

// A warp writes 16 × kColumns of any operand to the tile, from this corner on, or else the
// transpose, which has kColumns rows. The corner's coordinates are multiples of 16.
template <int kColumns, bool kTransposes = false, class Tile, class Source>
SOLKERN_DEVICE void put(Tile& tile, int row, int column, const Source& source) {
  const int square = lane_index() / 8;
  const int down = 8 * (kTransposes ? square / 2 : square % 2) + lane_index() % 8;
  const int across = 8 * (kTransposes ? square % 2 : square / 2);
  SOLKERN_UNROLL
  for (int first = 0; first < kColumns; first += kFragment) {
    const Fragment fragment = source.template fragment<Side::left>(0, first);
    const auto& squares = fragment.squares;
    stmatrix_x4<kTransposes>(tile.address(row + (kTransposes ? first : 0),
                                          column + (kTransposes ? 0 : first), down, across),
                             {squares[0][0], squares[1][0], squares[0][1], squares[1][1]});
  }
}

}  // namespace solkern::cuda
