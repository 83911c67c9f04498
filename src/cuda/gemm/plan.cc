#include "cuda/gemm/plan.h"

namespace solkern::cuda {
namespace {

const Setting kResidualSplitsSetting("residual_splits", {"1", "2", "3", "4", "6", "8", "16"});

constexpr std::array kSplits = {1, 2, 3, 4, 6, 8, 16};

// The sums that a multiprocessor advances by a slice in a cycle, from the cards' stated rates.
int64_t sums_in_cycle(MainLoop loop) {
  return loop == MainLoop::tcgen05 ? 64 : loop == MainLoop::wgmma ? 32 : 16;
}

// A rough count of cycles, good only for comparing plans. A multiprocessor runs its tiles one after
// another. A slice costs its products and its operands' way from L2, which makes small tiles dear.
int64_t cost_of(const GemmTiling& tiling, const GemmShape& shape, const DeviceInfo& device) {
  constexpr int64_t kCyclesForOperandRow = 3;
  constexpr int64_t kSumsFinishedInCycle = 16;
  constexpr int64_t kSumsJoinedInCycle = 8;
  constexpr int64_t kCyclesForLaunch = 4000;
  const GemmTile& tile = kGemmTiles.at(tiling.tile);
  const int64_t sums = tile.rows * tile.columns / tile.blocks();
  const int64_t slice = sums / sums_in_cycle(tile.loop) +
                        kCyclesForOperandRow * (tile.rows + tile.columns) / tile.blocks();
  const int64_t rounds = ceil_div(tiling.tiles() * tile.blocks(), device.multiprocessors);
  const int64_t join = kCyclesForLaunch + tiling.splits * shape.rows * shape.outputs /
                                              (kSumsJoinedInCycle * device.multiprocessors);
  return rounds * (tiling.slices_in_split * slice + sums / kSumsFinishedInCycle) +
         (tiling.splits > 1 ? join : 0);
}

// Splits must differ from each other, and only serve to fill the card a few times.
Options usable_splits(const GemmShape& shape, size_t tile, const DeviceInfo& device) {
  Options usable = 1;
  for (size_t option = 1; option < kSplits.size() && shape.can_split; ++option) {
    const GemmTiling tiling(shape, tile, kSplits.at(option));
    usable[option] = tiling.splits > kSplits.at(option - 1) &&
                     tiling.tiles() * kGemmTiles.at(tile).blocks() <= 4 * device.multiprocessors;
  }
  return usable;
}

size_t cheapest(Options usable, FunctionRef<int64_t(size_t)> cost) {
  size_t best = 0;
  int64_t least = INT64_MAX;
  for (size_t option = 0; option < usable.size(); ++option) {
    const int64_t own = usable[option] ? cost(option) : INT64_MAX;
    if (own < least) best = option;
    least = std::min(least, own);
  }
  return best;
}

}  // namespace

GemmTiling::GemmTiling(const GemmShape& shape, size_t tile_option, int64_t most_splits)
    : tile(tile_option),
      slices_in_split(ceil_div(shape.inputs, kSlice * most_splits)),
      splits(shape.inputs > 0 ? ceil_div(shape.inputs, kSlice * slices_in_split) : 1),
      row_tiles(ceil_div(shape.rows, kGemmTiles.at(tile).rows)),
      column_tiles_in_group(ceil_div(shape.outputs * shape.joined, kGemmTiles.at(tile).columns)),
      column_tiles(shape.groups * splits * column_tiles_in_group) {}

GemmTiling choose_tiling(const LaunchPlan& plan, const Setting& tile_setting,
                         const GemmShape& shape, Options usable_tiles) {
  const DeviceInfo& device = plan.device();
  const auto cost = [&](size_t tile, size_t splits) {
    return cost_of({shape, tile, kSplits.at(splits)}, shape, device);
  };
  const auto best_splits = [&](size_t tile) {
    return cheapest(usable_splits(shape, tile, device),
                    [&](size_t any) { return cost(tile, any); });
  };
  const size_t tile = plan.choose(
      tile_setting, cheapest(usable_tiles, [&](size_t any) { return cost(any, best_splits(any)); }),
      usable_tiles);
  if (!shape.can_split) return {shape, tile, 1};
  return {shape, tile,
          kSplits.at(plan.choose(kResidualSplitsSetting, best_splits(tile),
                                 usable_splits(shape, tile, device)))};
}

}  // namespace solkern::cuda
