#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "checks/race_detector.h"

namespace ptxsim {

struct SharedPlace;
class Warp;

// A phase ends when all its arrivals have come, and as many bytes as were expected.
class Mbarrier {
 public:
  // Throws a Stop unless one is there, whose initialisation precedes this thread.
  static Mbarrier& at(const SharedPlace& place, Warp& warp, int lane);

  Mbarrier(int64_t arrivals, const RaceDetector::Access& initialisation);

  void expect_bytes(int64_t bytes);
  void arrive(Warp& warp, int64_t count);
  // For work that ends after its thread has gone on. The clock is from when it was started.
  void arrive_late(const RaceDetector::Clock& clock);
  // The bytes land, and count, only when some thread next tests the barrier.
  void add_transfer(Warp& warp, int64_t bytes, std::function<void()> land);
  // Whether the last phase of this parity has ended. If so, the warp is ordered after it.
  bool test(Warp& warp, uint64_t parity);

  uint64_t parity() const { return phase_ % 2; }

 private:
  struct Transfer {
    int64_t bytes;
    RaceDetector::Clock clock;
    std::function<void()> land;
  };

  void count_arrivals(int64_t count);
  void end_phase_if_complete();

  int64_t arrivals_;
  int64_t missing_arrivals_;
  int64_t missing_bytes_ = 0;
  uint64_t phase_ = 0;
  RaceDetector::Access initialisation_;
  RaceDetector::Clock arriving_{};
  RaceDetector::Clock passed_{};
  std::vector<Transfer> transfers_;
};

}  // namespace ptxsim
