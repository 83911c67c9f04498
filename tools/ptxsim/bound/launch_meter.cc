#include "bound/launch_meter.h"

#include <algorithm>
#include <random>

#include "execution/cluster.h"

namespace ptxsim {

// Of the largest k·workers + 1 tasks, some worker has k + 1, and none is smaller than the last.
double Tasks::least_load(int64_t workers) const {
  std::vector<Alike> sorted = tasks_;
  std::sort(sorted.begin(), sorted.end(), [](Alike a, Alike b) { return a.size > b.size; });
  double total = 0;
  double load = 0;
  int64_t seen = 0;
  for (const auto& [size, count] : sorted) {
    total += size * static_cast<double>(count);
    seen += count;
    const int64_t in_one_worker = (seen + workers - 1) / workers;
    load = std::max(load, size * static_cast<double>(in_one_worker));
  }
  return std::max(load, total / static_cast<double>(workers));
}

// One cluster runs from each equal stretch. It is drawn at random, since a fixed stride could keep
// meeting one kind of block. The very first runs too: in a persistent kernel it has the most work.
LaunchMeter::LaunchMeter(const Rates& rates, int64_t clusters, int64_t clusters_to_run)
    : rates_(rates), represented_(clusters) {
  std::minstd_rand random;
  for (int64_t i = 0; i < clusters_to_run; ++i) {
    const int64_t first = i * clusters / clusters_to_run;
    const int64_t count = (i + 1) * clusters / clusters_to_run - first;
    represented_[i == 0 ? 0 : first + static_cast<int64_t>(random()) % count] = count;
  }
}

void LaunchMeter::note_global(Warp& warp, uint64_t address, int64_t bytes, Access access) {
  uses_memory_after_waiting_ = uses_memory_after_waiting_ || warp.follows_earlier_launch();
  (access == Access::store ? writes_ : reads_).add(address, bytes);
  BlockWork& work = warp.block().work();
  if (access == Access::load) work.l2_bytes += work.in_l1.add(address, bytes);
  if (access == Access::load_past_l1) work.l2_bytes += bytes;
}

void LaunchMeter::retire(Cluster& cluster) {
  const int64_t count = std::max<int64_t>(represented_[cluster.index()], 1);
  const auto clocks = [](int64_t work, double rate) { return static_cast<double>(work) / rate; };
  for (Block& block : cluster.blocks()) {
    const auto add = [&](Unit& unit, double clocks_of_block, auto clocks_of_warp) {
      for (int i = 0; i < cluster.grid().warps_in_block(); ++i) {
        const double own = clocks_of_warp(block.warp(i).work());
        unit.warps.add(Rates::kSchedulers * own, count);
        clocks_of_block += own;
      }
      unit.blocks.add(clocks_of_block, count);
    };
    const BlockWork& work = block.work();
    add(tensor_cores_, clocks(work.tcgen05_flops, rates_.async_product_flops),
        [&](const WarpWork& warp) {
          return clocks(warp.mma_sync_flops, rates_.mma_sync_flops) +
                 clocks(warp.wgmma_flops, rates_.async_product_flops);
        });
    add(special_functions_, 0, [&](const WarpWork& warp) {
      return clocks(warp.special_functions, rates_.special_functions);
    });
    add(issue_, 0, [&](const WarpWork& warp) {
      instructions_ += count * warp.instructions;
      return clocks(warp.instructions, Rates::kSchedulers);
    });
    shared_memory_.blocks.add(clocks(work.shared_bytes, rates_.shared_bytes), count);
    l2_.blocks.add(clocks(work.l2_bytes, rates_.l2_bytes), count);
  }
}

double LaunchMeter::microseconds(const Unit& unit, int64_t multiprocessors) const {
  return std::max(unit.blocks.least_load(multiprocessors),
                  unit.warps.least_load(Rates::kSchedulers * multiprocessors)) /
         rates_.megahertz;
}

std::vector<UnitBound> LaunchMeter::units(int64_t multiprocessors) const {
  return {{"tensor_cores", microseconds(tensor_cores_, multiprocessors)},
          {"special_functions", microseconds(special_functions_, multiprocessors)},
          {"shared_memory", microseconds(shared_memory_, multiprocessors)},
          {"l2", microseconds(l2_, multiprocessors)}};
}

double LaunchMeter::issue_us(int64_t multiprocessors) const {
  return microseconds(issue_, multiprocessors);
}

}  // namespace ptxsim
