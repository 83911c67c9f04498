#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "execution/lanes.h"

namespace ptxsim {

class Block;

enum class Use : uint8_t { read, write, atomic, async_write };

// Finds accesses to one block's shared memory that no barrier orders, whichever of them ran first.
//
// A warp's time rises at each of its synchronisations. A clock holds, for every warp, the time
// before which its accesses are known to have happened. Lanes of one warp are ordered only by
// __syncwarp or a barrier, as the programming model says.
class RaceDetector {
 public:
  static constexpr int kMostWarps = 32;
  using Clock = std::array<uint32_t, kMostWarps>;

  RaceDetector(const Block& block, int64_t bytes, int64_t threads, int granule);

  // Throws a Stop if the access conflicts with an earlier one.
  void check(int thread, int pc, Use use, int64_t offset, int bytes);
  // An asynchronous write has arrived: from now on it counts as this thread's plain write.
  void land(int thread, int pc, int64_t offset, int bytes);

  // Whatever a warp did before it released to a clock precedes what one does after acquiring it.
  void release(int warp, Clock& clock);
  void acquire(int warp, const Clock& clock);
  void synchronise_lanes(int warp, Mask lanes);

 private:
  struct Access {
    uint32_t time = 0;  // 0 if there was none.
    int32_t pc = 0;
    uint16_t thread = 0;
    Use use = Use::read;
  };

  // Two readers are enough where barriers span the block: any writer differs from one of them.
  struct Granule {
    Access write;
    std::array<Access, 2> reads;  // Or atomics.
  };

  struct WarpOrder {
    uint32_t time = 1;
    Clock other_warps{};
    uint32_t all_lanes = 0;    // The time of its last synchronisation as a whole.
    std::vector<Clock> lanes;  // Each lane's clock of the lanes, once only some have synchronised.
  };

  bool precedes(const Access& earlier, int thread) const;
  void add_read(Granule& granule, const Access& read) const;
  [[noreturn]] void report(const Access& earlier, const Access& later, int64_t offset) const;

  const Block& block_;
  int granule_shift_;
  std::vector<Granule> granules_;
  std::vector<WarpOrder> warps_;
};

}  // namespace ptxsim
