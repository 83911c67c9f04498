// Chooses a product's tile, and with it the main loop, and into how many parts to split its inputs.
#pragma once

#include "cuda/gemm/gemm.h"
#include "cuda/runtime/launch_plan.h"

namespace solkern::cuda {

struct GemmShape {
  int64_t rows;
  int64_t inputs;
  int64_t outputs;  // Of each layer.
  int64_t joined;   // Layers in a tile.
  int64_t groups;   // How many times over it has those.
  bool can_split;
};

struct GemmTiling {
  GemmTiling(const GemmShape& shape, size_t tile_option, int64_t most_splits);

  int64_t tiles() const { return row_tiles * column_tiles; }

  size_t tile;
  int64_t slices_in_split;
  int64_t splits;
  int64_t row_tiles;
  int64_t column_tiles_in_group;
  int64_t column_tiles;
};

GemmTiling choose_tiling(const LaunchPlan& plan, const Setting& tile_setting,
                         const GemmShape& shape, Options usable_tiles);

}  // namespace solkern::cuda
