#pragma once

#include <optional>
#include <vector>

#include "bound/footprint.h"
#include "bound/rates.h"
#include "ptxsim_bound.h"

namespace ptxsim {

class Cluster;
class Warp;

// Tasks of a few sizes, to be shared among like workers.
class Tasks {
 public:
  void add(double size, int64_t count) { tasks_.push_back({size, count}); }
  // However they are shared, some worker has at least this much.
  double least_load(int64_t workers) const;

 private:
  struct Alike {
    double size;
    int64_t count;
  };

  std::vector<Alike> tasks_;
};

// Follows one launch's work on the multiprocessors, and the global memory that it touches.
class LaunchMeter {
 public:
  enum class Access { load, load_past_l1, store };

  LaunchMeter(const Rates& rates, int64_t clusters, int64_t clusters_to_run);

  bool runs(int64_t cluster) const { return represented_[cluster] > 0; }
  void note_global(Warp& warp, uint64_t address, int64_t bytes, Access access);
  void retire(Cluster& cluster);

  // All but the GPU's memory, which also depends on the launches before.
  std::vector<UnitBound> units(int64_t multiprocessors) const;
  double issue_us(int64_t multiprocessors) const;
  int64_t instructions() const { return instructions_; }
  const Footprint& reads() const { return reads_; }
  const Footprint& writes() const { return writes_; }
  bool uses_memory_after_waiting() const { return uses_memory_after_waiting_; }

 private:
  // Clocks of a whole multiprocessor for each block, and of one scheduler for each warp.
  struct Unit {
    Tasks blocks;
    Tasks warps;
  };

  double microseconds(const Unit& unit, int64_t multiprocessors) const;

  Rates rates_;
  std::vector<int64_t> represented_;  // How many clusters each stands for: 0 if it is left out.
  Unit tensor_cores_, special_functions_, shared_memory_, l2_, issue_;
  int64_t instructions_ = 0;
  Footprint reads_, writes_;
  bool uses_memory_after_waiting_ = false;
};

}  // namespace ptxsim
