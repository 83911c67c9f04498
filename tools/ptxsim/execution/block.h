#pragma once

#include <array>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "checks/race_detector.h"
#include "execution/grid.h"
#include "execution/warp.h"

namespace ptxsim {

class Block {
 public:
  Block(Grid& grid, int64_t index);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  // Gives its warps a few turns of random lengths, in random order.
  void run(std::mt19937_64& random);

  bool has_exited() const { return live_warps_ == 0; }
  // No warp can run, or it has spun for long while nothing changed anywhere.
  bool is_stuck() const;
  [[noreturn]] void report_deadlock(int64_t blocks_not_admitted) const;

  Grid& grid() const { return grid_; }
  int64_t index() const { return index_; }
  // Its first byte has the address kSharedStart.
  std::span<std::byte> shared_memory() { return shared_; }
  RaceDetector& races() { return races_; }

  // `threads` is how many the barrier waits for, or 0 for all that have not exited.
  void arrive(Warp& warp, int64_t barrier, int64_t threads, bool waits);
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

  void release_if_complete(Barrier& barrier);

  Grid& grid_;
  int64_t index_;
  std::vector<std::byte> shared_;
  RaceDetector races_;
  std::deque<Warp> warps_;
  std::vector<Warp*> order_;
  int64_t live_warps_ = 0;
  std::array<Barrier, 16> barriers_;
  RaceDetector::Clock exited_clock_{};
  bool could_run_ = true;
  int64_t spins_ = 0;
  int64_t progress_at_first_spin_ = -1;
};

}  // namespace ptxsim
