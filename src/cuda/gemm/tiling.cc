#include "cuda/gemm/tiling.h"

#include "cuda/gemm/gemm.h"

namespace solkern::cuda {
namespace {

const Setting kResidualSplitsSetting("residual_splits", {"1", "2", "3", "4", "6", "8", "16"});
constexpr std::array kSplits = {1, 2, 3, 4, 6, 8, 16};

constexpr int64_t kCyclesForOperandRow = 3;

GemmTile widened(GemmTile tile, const GemmShape& shape, int64_t most_tiles) {
  const int64_t columns = ceil_div(shape.outputs * shape.joined, std::max<int64_t>(most_tiles, 1));
  tile.columns = static_cast<int>(round_up(std::max<int64_t>(columns, 1), tile.columns));
  return tile;
}

// A slice costs its products and its operands' way from L2, which makes small tiles dear. With few
// rows the products cost nothing, and the weight's way from memory is what no split can shorten.
int64_t cycles_of_slice(const DeviceInfo& device, const GemmShape& shape,
                        const GemmTiling& tiling) {
  constexpr int64_t kCyclesForRowFromMemory = 6;
  const GemmTile& tile = tiling.tile;
  if (!tile.is_gemv) {
    return (tile.rows * tile.columns / tile.sums_in_cycle +
            kCyclesForOperandRow * (tile.rows + tile.columns)) /
           tile.blocks;
  }
  const int64_t x_rows = shape.rows * ceil_div(tile.columns, kGemvTileColumns);
  return std::max(kCyclesForOperandRow * (x_rows + tile.columns),
                  kCyclesForRowFromMemory * shape.layers() * shape.outputs * tiling.splits /
                      device.multiprocessors);
}

// A multiprocessor runs its tiles one after another.
int64_t cycles_of(const DeviceInfo& device, const GemmShape& shape, const GemmTiling& tiling) {
  constexpr int64_t kSumsFinishedInCycle = 16;
  constexpr int64_t kSumsJoinedInCycle = 8;
  constexpr int64_t kCyclesToStartJoin = 4000;
  const GemmTile& tile = tiling.tile;
  const int64_t sums = int64_t{tile.rows} * tile.columns / tile.blocks;
  const int64_t slice = cycles_of_slice(device, shape, tiling);
  const int64_t rounds = ceil_div(tiling.tiles() * tile.blocks, device.multiprocessors);
  const int64_t join = kCyclesToStartJoin + tiling.splits * shape.rows * shape.outputs /
                                                (kSumsJoinedInCycle * device.multiprocessors);
  const int64_t finish = (tile.waits_to_finish ? 2 : 1) * sums / kSumsFinishedInCycle;
  return rounds * (tiling.slices_in_split * slice + finish) + (tiling.splits > 1 ? join : 0);
}

struct SplitOptions {
  Options usable;
  size_t best;
  int64_t least_cycles;
};

// Splits must differ from each other, and only serve to fill the GPU a few times.
SplitOptions split_options(const DeviceInfo& device, const GemmShape& shape, const GemmTile& tile) {
  SplitOptions options{1, 0, cycles_of(device, shape, {device, shape, tile, 1})};
  for (size_t option = 1; option < kSplits.size() && shape.can_split; ++option) {
    const GemmTiling tiling(device, shape, tile, kSplits.at(option));
    if (tiling.splits <= kSplits.at(option - 1) ||
        tiling.tiles() * tile.blocks > 4 * device.multiprocessors)
      continue;
    options.usable.set(option);
    const int64_t cycles = cycles_of(device, shape, tiling);
    if (cycles < options.least_cycles) options = {options.usable, option, cycles};
  }
  return options;
}

}  // namespace

GemmTiling::GemmTiling(const DeviceInfo& device, const GemmShape& shape, const GemmTile& own_tile,
                       int64_t most_splits)
    : tile(own_tile.is_gemv
               ? widened(own_tile, shape, device.multiprocessors / (shape.groups * most_splits))
               : own_tile),
      slices_in_split(ceil_div(shape.inputs, kSlice * most_splits)),
      splits(shape.inputs > 0 ? ceil_div(shape.inputs, kSlice * slices_in_split) : 1),
      row_tiles(ceil_div(shape.rows, tile.rows)),
      column_tiles_in_group(ceil_div(shape.outputs * shape.joined, tile.columns)),
      column_tiles(shape.groups * splits * column_tiles_in_group) {}

double least_cycles(const DeviceInfo& device, const GemmShape& shape, const GemmTile& tile) {
  return static_cast<double>(split_options(device, shape, tile).least_cycles);
}

// Tiles of half the width take about three quarters of the time, since they fetch as much of x.
int64_t outputs_in_tail(const DeviceInfo& device, const GemmShape& shape,
                        const GemmTiling& tiling) {
  constexpr int64_t kCyclesBetweenLaunches = 8000;
  constexpr int kNarrowestPairTile = 128;
  const GemmTile& tile = tiling.tile;
  if (tile.blocks == 1 || tile.columns == kNarrowestPairTile) return 0;
  const int64_t in_round = ceil_div(device.multiprocessors, tile.blocks);
  const int64_t head = tiling.tiles() / in_round * in_round / tiling.row_tiles;
  const int64_t tiles_in_tail = (tiling.column_tiles - head) * tiling.row_tiles;
  const int64_t saved = tiling.slices_in_split * cycles_of_slice(device, shape, tiling) / 4;
  if (head == 0 || tiles_in_tail == 0 || 2 * tiles_in_tail > in_round ||
      saved < kCyclesBetweenLaunches)
    return 0;
  return shape.outputs - head * tile.columns / shape.joined;
}

GemmTiling choose_tiling(const LaunchPlan& plan, const GemmShape& shape, const GemmTile& tile) {
  if (!shape.can_split) return {plan.device(), shape, tile, 1};
  const SplitOptions options = split_options(plan.device(), shape, tile);
  return {plan.device(), shape, tile,
          kSplits.at(plan.choose(kResidualSplitsSetting, options.best, options.usable))};
}

}  // namespace solkern::cuda
