// Other implementations' times, as benchmarks/peers.py writes them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "problems/problem.h"

namespace solkern::eval {

class Baseline {
 public:
  // Refuses a file that is not such JSON, or whose times are from another kind of device.
  Baseline(const std::filesystem::path& path, DeviceKind device);

  std::optional<double> latency_us(const Problem& problem, const Case& which) const;

 private:
  std::map<std::pair<std::string, std::vector<int64_t>>, double> times_;
};

}  // namespace solkern::eval
