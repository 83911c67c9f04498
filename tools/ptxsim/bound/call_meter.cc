#include "bound/call_meter.h"

#include <algorithm>

namespace ptxsim {

int64_t CallMeter::clusters_to_run(const Grid& grid) const {
  if (!sampled_blocks_) return grid.clusters();
  return std::clamp<int64_t>(*sampled_blocks_ / volume(grid.cluster_shape), 1, grid.clusters());
}

LaunchMeter CallMeter::meter_for(const Grid& grid) const {
  return {device_.rates, grid.clusters(), clusters_to_run(grid)};
}

// An input comes from the GPU's memory once in a call. Whatever else is read or written may be in
// L2, as far as it fits.
double CallMeter::memory_bytes(const Grid& grid) {
  const double scale =
      static_cast<double>(grid.clusters()) / static_cast<double>(clusters_to_run(grid));
  const auto by_allocation = [&](const Footprint& footprint) {
    std::map<DeviceMemory::Extent, double> totals;
    footprint.for_each_group([&](uint64_t address, int64_t bytes) {
      totals[grid.memory.extent_at(address)] += static_cast<double>(bytes);
    });
    return totals;
  };
  double read = 0;
  double first_read = 0;
  for (const auto& [allocation, bytes] : by_allocation(grid.meter->reads())) {
    read += bytes;
    if (written_.contains(allocation.start)) continue;
    double& fetched = fetched_bytes_[allocation.start];
    const double needed = std::min(scale * bytes, static_cast<double>(allocation.size));
    first_read += std::max(needed - fetched, 0.0);
    fetched = std::max(fetched, needed);
  }
  double written = 0;
  for (const auto& [allocation, bytes] : by_allocation(grid.meter->writes())) {
    written += std::min(scale * bytes, static_cast<double>(allocation.size));
    written_.insert(allocation.start);
  }
  const auto cache = static_cast<double>(device_.l2_bytes);
  return std::max(first_read, read - cache) + std::max(written - cache, 0.0);
}

double CallMeter::resident_warps(const Grid& grid, std::optional<int> registers) const {
  int64_t blocks =
      std::min(device_.resident_blocks(volume(grid.block_shape),
                                       grid.kernel.static_shared_bytes + grid.dynamic_shared_bytes),
               (volume(grid.shape) + device_.multiprocessors - 1) / device_.multiprocessors);
  if (registers) {  // Each scheduler has a quarter of them, and gives a thread eight at a time.
    const int64_t in_scheduler =
        Device::kRegisters / Rates::kSchedulers / kWarpSize / ((*registers + 7) / 8) / 8;
    blocks = std::min(blocks, Rates::kSchedulers * in_scheduler / grid.warps_in_block());
  }
  return static_cast<double>(blocks * grid.warps_in_block()) / Rates::kSchedulers;
}

void CallMeter::add(const Grid& grid, std::string kernel, std::optional<int> registers) {
  const LaunchMeter& meter = *grid.meter;
  std::vector<UnitBound> units = meter.units(device_.multiprocessors);
  units.push_back({"memory", memory_bytes(grid) / device_.rates.memory_bytes_per_us});
  memory_us_ += units.back().microseconds;
  std::stable_sort(units.begin(), units.end(),
                   [](UnitBound a, UnitBound b) { return a.microseconds > b.microseconds; });

  const bool is_independent = grid.may_start_early && !meter.uses_memory_after_waiting();
  const double start_us = is_independent ? 0 : longest_chain_us_;
  longest_chain_us_ = std::max(longest_chain_us_, start_us + units.front().microseconds);
  launches_.push_back({.kernel = std::move(kernel),
                       .blocks = volume(grid.shape),
                       .blocks_run = clusters_to_run(grid) * volume(grid.cluster_shape),
                       .registers = registers,
                       .resident_warps = resident_warps(grid, registers),
                       .is_independent = is_independent,
                       .units = std::move(units),
                       .ptx_instructions = meter.instructions(),
                       .ptx_issue_us = meter.issue_us(device_.multiprocessors)});
}

// Launches that run side by side still share the GPU's memory.
Bound CallMeter::bound() const {
  return {Rates::kFirstLaunchUs + std::max(longest_chain_us_, memory_us_), launches_};
}

}  // namespace ptxsim
