// How a product divides into tiles, and into how many parts its inputs are split.
#pragma once

#include "cuda/runtime/launch_plan.h"

namespace solkern::cuda {

struct GemmShape {
  int64_t layers() const { return groups * joined; }

  int64_t rows;
  int64_t inputs;
  int64_t outputs;  // Of each layer.
  int64_t joined;   // Layers in a tile.
  int64_t groups;   // Sets of joined layers.
  bool can_split;
};

// The main loop for few rows: the most that it takes, and the weight rows that share a read of
// them.
inline constexpr int kGemvRows = 16;
inline constexpr int kGemvTileColumns = 64;

struct GemmTile {
  int rows;
  int columns;
  int blocks;         // That share a tile.
  int sums_in_cycle;  // That a multiprocessor advances by a slice, at the cards' stated rate.
  bool waits_to_finish = false;  // Whether its epilogue holds up the next tile's products for long.
  // A tiling then multiplies `columns`, until no multiprocessor has more than one tile.
  bool is_gemv = false;
};

struct GemmTiling {
  GemmTiling(const DeviceInfo& device, const GemmShape& shape, const GemmTile& own_tile,
             int64_t most_splits);

  int64_t tiles() const { return row_tiles * column_tiles; }

  GemmTile tile;
  int64_t slices_in_split;
  int64_t splits;
  int64_t row_tiles;
  int64_t column_tiles_in_group;
  int64_t column_tiles;
};

// A rough count with the best number of splits, good only for comparing tiles.
double least_cycles(const DeviceInfo& device, const GemmShape& shape, const GemmTile& tile);

// The outputs to leave to a launch with narrower tiles, because the last round of these tiles would
// keep most multiprocessors idle. Usually 0.
int64_t outputs_in_tail(const DeviceInfo& device, const GemmShape& shape, const GemmTiling& tiling);

GemmTiling choose_tiling(const LaunchPlan& plan, const GemmShape& shape, const GemmTile& tile);

}  // namespace solkern::cuda
