#pragma once

#include "cuda/gemm.h"
#include "cuda/ptx.cuh"

namespace solkern::cuda {

struct TilePlace {
  int row_tile;
  int layer;
  int column_tile;  // Within the layer.
};

// Tiles go down a band of rows and then across, so that those that run together share both operands
// in L2.
template <class Ending>
SOLKERN_DEVICE TilePlace place_of_tile(const GemmParams<Ending>& p, unsigned index) {
  constexpr unsigned kBand = 16;
  const unsigned first = index / (kBand * p.column_tiles) * kBand;
  const unsigned height = min(kBand, p.row_tiles - first);
  const unsigned in_band = index - first * p.column_tiles;
  const unsigned column = in_band / height;
  constexpr bool kHasOneGroup = sizeof(Ending::layers) == Ending::kJoined * sizeof(Layer);
  const unsigned layer = kHasOneGroup ? 0 : column / p.column_tiles_in_layer;
  return {static_cast<int>(first + in_band % height), static_cast<int>(layer),
          static_cast<int>(column - layer * p.column_tiles_in_layer)};
}

}  // namespace solkern::cuda
