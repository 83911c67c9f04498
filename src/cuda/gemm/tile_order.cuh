#pragma once

#include <type_traits>

#include "cuda/gemm/gemm.h"
#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

struct TilePlace {
  int row_tile;
  int column_tile;  // Within its group.
  int layer;
  int split;
  int first_slice;
  int slices;
};

// Tiles go down a band of rows and then across, so that those that run together share both operands
// in L2.
template <class Epilogue>
SOLKERN_DEVICE TilePlace place_of_tile(const GemmParams<Epilogue>& p, unsigned index) {
  constexpr unsigned kBand = 16;
  const unsigned first = index / (kBand * p.column_tiles) * kBand;
  const unsigned height = min(kBand, p.row_tiles - first);
  const unsigned in_band = index - first * p.column_tiles;
  const unsigned column = in_band / height;
  const unsigned group = std::is_same_v<Epilogue, Gated> ? 0 : column / p.column_tiles_in_group;
  const int split = std::is_same_v<Epilogue, Residual> ? group : 0;
  const int first_slice = split * p.slices_in_split;
  return {.row_tile = static_cast<int>(first + in_band % height),
          .column_tile = static_cast<int>(column - group * p.column_tiles_in_group),
          .layer = static_cast<int>(group) - split,
          .split = split,
          .first_slice = first_slice,
          .slices = min(p.slices_in_split, (p.inputs + kSlice - 1) / kSlice - first_slice)};
}

}  // namespace solkern::cuda
