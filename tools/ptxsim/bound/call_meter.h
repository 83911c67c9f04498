#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "bound/launch_meter.h"
#include "runtime/device.h"

namespace ptxsim {

// Adds up the bounds of a call's launches.
class CallMeter {
 public:
  CallMeter(const Device& device, std::optional<int64_t> sampled_blocks)
      : device_(device), sampled_blocks_(sampled_blocks) {}

  LaunchMeter meter_for(const Grid& grid) const;
  // For a launch that has run with its meter.
  void add(const Grid& grid, std::string kernel, std::optional<int> registers);
  Bound bound() const;

 private:
  int64_t clusters_to_run(const Grid& grid) const;
  double memory_bytes(const Grid& grid);
  double resident_warps(const Grid& grid, std::optional<int> registers) const;

  Device device_;
  std::optional<int64_t> sampled_blocks_;
  std::vector<LaunchBound> launches_;
  double longest_chain_us_ = 0;
  double memory_us_ = 0;
  // By the addresses of allocations.
  std::map<uint64_t, double> fetched_bytes_;
  std::set<uint64_t> written_;
};

}  // namespace ptxsim
