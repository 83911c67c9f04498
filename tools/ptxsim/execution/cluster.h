#pragma once

#include <deque>
#include <random>
#include <string>
#include <vector>

#include "execution/block.h"

namespace ptxsim {

// Blocks that are resident together, and can reach each other's shared memory. Without clusters,
// each block is one.
class Cluster {
 public:
  Cluster(Grid& grid, int64_t index);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void run(std::mt19937_64& random);
  bool has_exited() const;
  bool is_stuck() const;
  [[noreturn]] void report_deadlock(int64_t blocks_not_admitted) const;

  Grid& grid() const { return grid_; }
  int64_t index() const { return index_; }
  RaceDetector& races() { return races_; }
  std::deque<Block>& blocks() { return blocks_; }
  // Throws a Stop if there is none of this rank, or it has exited.
  Block& block(uint64_t rank);

  // barrier.cluster. A warp that has exited counts as having arrived.
  void arrive(Warp& warp);
  void wait(Warp& warp);
  void note_exit();

  std::vector<RaceDetector::Access> waits_for_earlier_launch;

  // By the race detector's numbers.
  std::string describe_thread(int thread) const;
  std::string describe_byte(int64_t offset) const;

 private:
  void release_if_complete();

  Grid& grid_;
  int64_t index_;
  RaceDetector races_;
  std::deque<Block> blocks_;
  int64_t live_warps_;
  std::vector<Warp*> arrived_;
  std::vector<Warp*> waiting_;
  RaceDetector::Clock arriving_clock_{};
  RaceDetector::Clock passed_clock_{};
};

}  // namespace ptxsim
