#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "execution/lanes.h"

namespace ptxsim {

// A warp's cp.async copies that are in flight. Each lane has its own sequence of groups.
class AsyncCopies {
 public:
  struct Copy {
    int pc;
    std::byte* destination;
    int bytes;
    const std::byte* source;
    int source_bytes;  // The rest is filled with zeros.
    int64_t group = 0;
  };

  void issue(int lane, Copy copy) {
    copy.group = open_group_[lane];
    in_flight_[lane].push_back(copy);
  }

  void commit(int lane) { ++open_group_[lane]; }

  // Calls land(copy) for all committed groups but the `newest`.
  template <class Land>
  void wait(int lane, int64_t newest, Land land) {
    std::vector<Copy>& copies = in_flight_[lane];
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < open_group_[lane] - newest; ++copy) land(*copy);
    copies.erase(copies.begin(), copy);
  }

  // All of the lane's copies, committed or not. The caller must land them.
  std::vector<Copy> take(int lane) { return std::exchange(in_flight_[lane], {}); }

 private:
  std::array<std::vector<Copy>, kWarpSize> in_flight_;
  std::array<int64_t, kWarpSize> open_group_{};
};

}  // namespace ptxsim
