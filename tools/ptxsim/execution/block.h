#pragma once

#include <array>
#include <deque>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "checks/race_detector.h"
#include "execution/grid.h"
#include "execution/mbarrier.h"
#include "execution/tensor_memory.h"
#include "execution/warp.h"

namespace ptxsim {

class Cluster;

class Block {
 public:
  Block(Cluster& cluster, int rank);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  // Gives its warps a few turns of random lengths, in random order.
  void run(std::mt19937_64& random);

  bool has_exited() const { return live_warps_ == 0; }
  // No warp can run, or it has spun for long while nothing changed anywhere.
  bool is_stuck() const;
  [[noreturn]] void report_deadlock(int64_t blocks_not_admitted) const;

  Grid& grid() const { return grid_; }
  Cluster& cluster() const { return cluster_; }
  int rank() const { return rank_; }
  const Dim3& index() const { return index_; }
  // Its first byte has the address kSharedStart, with the block's rank above kRankShift.
  std::span<std::byte> shared_memory() { return shared_; }
  RaceDetector& races() const { return races_; }
  // The race detector's number for a byte of this block.
  int64_t watched(int64_t offset) const { return first_watched_ + offset; }
  std::map<int64_t, Mbarrier>& mbarriers() { return mbarriers_; }  // By their offsets.
  TensorMemory& tensor_memory() { return tensor_memory_; }
  BlockWork& work() { return work_; }

  // `threads` is how many the barrier waits for, or 0 for all that have not exited.
  void arrive(Warp& warp, int64_t barrier, int64_t threads, bool waits);
  void meet_warpgroup(Warp& warp);
  Warp& warp(int index) { return warps_.at(index); }
  void note_exit(const Warp& warp);
  void note_spin();

  std::string describe_thread(int thread) const;
  void locate(Report& report, int thread, int pc) const;

 private:
  struct Barrier {
    int64_t threads = 0;
    int64_t arrived_warps = 0;
    std::vector<Warp*> waiting;
    RaceDetector::Clock clock{};
  };

  void arrive(Warp& warp, Barrier& barrier, int64_t threads, bool waits);
  void release_if_complete(Barrier& barrier);

  Cluster& cluster_;
  Grid& grid_;
  int rank_;
  Dim3 index_;
  std::vector<std::byte> shared_;
  RaceDetector& races_;
  int64_t first_watched_;
  std::map<int64_t, Mbarrier> mbarriers_;
  TensorMemory tensor_memory_;
  BlockWork work_;
  std::deque<Warp> warps_;
  std::vector<Warp*> order_;
  int64_t live_warps_ = 0;
  std::array<Barrier, 16> barriers_;
  std::map<int, Barrier> warpgroup_barriers_;
  RaceDetector::Clock exited_clock_{};
  bool could_run_ = true;
  int64_t spins_ = 0;
  int64_t progress_at_first_spin_ = -1;
};

}  // namespace ptxsim
