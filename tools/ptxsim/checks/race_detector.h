#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "execution/lanes.h"

namespace ptxsim {

class Cluster;

// The last three are the hardware's own, which work through the asynchronous proxy.
enum class Use : uint8_t { read, write, atomic, async_write, bulk_read, bulk_write, product_write };

// Finds accesses to a cluster's shared and tensor memory that no barrier orders, whichever of them
// ran first. Warps, threads and bytes are numbered through all of its blocks.
//
// A warp's time rises at each of its synchronisations. A clock holds, for every warp, the time
// before which its accesses are known to have happened. Lanes of one warp are ordered only by
// __syncwarp or a barrier, as the programming model says.
class RaceDetector {
 public:
  static constexpr int kMostWarps = 64;
  using Clock = std::array<uint32_t, kMostWarps>;

  struct Access {
    uint32_t time = 0;  // 0 if there was none.
    int32_t pc = 0;
    uint16_t thread = 0;
    Use use = Use::read;
  };

  RaceDetector(const Cluster& cluster, int64_t bytes, int64_t warps, int granule);

  Access now(int thread, int pc, Use use) const {
    return {warps_[thread / kWarpSize].time, pc, static_cast<uint16_t>(thread), use};
  }
  bool precedes(const Access& earlier, int thread) const;

  // Throws a Stop if the access conflicts with an earlier one. An asynchronous one is then in
  // flight, and precedes nothing, until it is completed.
  void check(int thread, int pc, Use use, int64_t offset, int bytes);
  // From now on it counts as having happened as `when` says.
  void complete(const Access& when, int64_t offset, int bytes);

  // Whatever a warp did before it released to a clock precedes what one does after acquiring it.
  void release(int warp, Clock& clock);
  void acquire(int warp, const Clock& clock);
  void synchronise_lanes(int warp, Mask lanes);
  // Shows the asynchronous proxy every plain write that precedes this.
  void fence_proxies(int warp) { release(warp, seen_by_async_proxy_); }

  static void join(Clock& clock, const Clock& other);

 private:
  // Two readers are enough where barriers span the block: any writer differs from one of them.
  struct Granule {
    Access write;
    std::array<Access, 2> reads;  // Or atomics.
    uint16_t reads_in_flight = 0;
    int32_t pc_in_flight = 0;
  };

  struct WarpOrder {
    uint32_t time = 1;
    Clock other_warps{};
    uint32_t all_lanes = 0;    // The time of its last synchronisation as a whole.
    std::vector<Clock> lanes;  // Each lane's clock of the lanes, once only some have synchronised.
  };

  void check_asynchronous(const Granule& granule, const Access& access, int64_t offset) const;
  void add_read(Granule& granule, const Access& read) const;
  [[noreturn]] void report(const Access& earlier, const Access& later, int64_t offset,
                           const char* cause = "nothing orders") const;

  const Cluster& cluster_;
  int granule_shift_;
  std::vector<Granule> granules_;
  std::vector<WarpOrder> warps_;
  Clock seen_by_async_proxy_{};
};

}  // namespace ptxsim
