#include "cuda/gemm/tiling.h"

#include "cuda/gemm/gemm.h"

namespace solkern::cuda {
namespace {

const Setting kResidualSplitsSetting("residual_splits", {"1", "2", "3", "4", "6", "8", "16"});
constexpr std::array kSplits = {1, 2, 3, 4, 6, 8, 16};

// A multiprocessor runs its tiles one after another. A slice costs its products and its operands'
// way from L2, which makes small tiles dear.
int64_t cycles_of(const DeviceInfo& device, const GemmShape& shape, const GemmTiling& tiling) {
  constexpr int64_t kCyclesForOperandRow = 3;
  constexpr int64_t kSumsFinishedInCycle = 16;
  constexpr int64_t kSumsJoinedInCycle = 8;
  constexpr int64_t kCyclesToStartJoin = 4000;
  const GemmTile& tile = tiling.tile;
  const int64_t sums = tile.rows * tile.columns / tile.blocks;
  const int64_t slice =
      sums / tile.sums_in_cycle + kCyclesForOperandRow * (tile.rows + tile.columns) / tile.blocks;
  const int64_t rounds = ceil_div(tiling.tiles() * tile.blocks, device.multiprocessors);
  const int64_t join = kCyclesToStartJoin + tiling.splits * shape.rows * shape.outputs /
                                                (kSumsJoinedInCycle * device.multiprocessors);
  return rounds * (tiling.slices_in_split * slice + sums / kSumsFinishedInCycle) +
         (tiling.splits > 1 ? join : 0);
}

struct SplitOptions {
  Options usable;
  size_t best;
  int64_t least_cycles;
};

// Splits must differ from each other, and only serve to fill the GPU a few times.
SplitOptions split_options(const DeviceInfo& device, const GemmShape& shape, const GemmTile& tile) {
  SplitOptions options{1, 0, cycles_of(device, shape, {shape, tile, 1})};
  for (size_t option = 1; option < kSplits.size() && shape.can_split; ++option) {
    const GemmTiling tiling(shape, tile, kSplits.at(option));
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

GemmTiling::GemmTiling(const GemmShape& shape, const GemmTile& own_tile, int64_t most_splits)
    : tile(own_tile),
      slices_in_split(ceil_div(shape.inputs, kSlice * most_splits)),
      splits(shape.inputs > 0 ? ceil_div(shape.inputs, kSlice * slices_in_split) : 1),
      row_tiles(ceil_div(shape.rows, tile.rows)),
      column_tiles_in_group(ceil_div(shape.outputs * shape.joined, tile.columns)),
      column_tiles(shape.groups * splits * column_tiles_in_group) {}

double least_cycles(const DeviceInfo& device, const GemmShape& shape, const GemmTile& tile) {
  return static_cast<double>(split_options(device, shape, tile).least_cycles);
}

GemmTiling choose_tiling(const LaunchPlan& plan, const GemmShape& shape, const GemmTile& tile) {
  if (!shape.can_split) return {shape, tile, 1};
  const SplitOptions options = split_options(plan.device(), shape, tile);
  return {shape, tile,
          kSplits.at(plan.choose(kResidualSplitsSetting, options.best, options.usable))};
}

}  // namespace solkern::cuda
