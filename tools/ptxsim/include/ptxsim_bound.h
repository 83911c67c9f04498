// A lower bound on the time that a call's launches would take on the real device. It is no time: a
// launch takes at least as long as its busiest unit on the busiest multiprocessor, and every wait
// for memory or for another warp is left out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ptxsim {

struct UnitBound {
  const char* unit;
  double microseconds;
};

struct LaunchBound {
  std::string kernel;
  int64_t blocks;
  int64_t blocks_run;  // Fewer if they were sampled.
  // Known if the program holds machine code for the device. If not, they do not limit the warps.
  std::optional<int> registers;
  double resident_warps;  // For each scheduler of the fullest multiprocessor.
  // It used no global memory after waiting for the launches before it, so it runs beside them.
  bool is_independent;
  std::vector<UnitBound> units;  // The busiest comes first.
  // PTX has more instructions than the machine code, so their issue is no part of the bound.
  int64_t ptx_instructions;
  double ptx_issue_us;
};

struct Bound {
  double microseconds;
  std::vector<LaunchBound> launches;
};

// Measures the launches until take_bound(), starting with a cold L2 cache. With `sampled_blocks`, a
// launch runs only about that many blocks, in whole clusters, and each stands for its neighbours.
// The bound is then an estimate, and the results in memory are wrong.
void start_bound(std::optional<int64_t> sampled_blocks = {});
Bound take_bound();

}  // namespace ptxsim
