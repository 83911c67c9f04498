#include "checks/race_detector.h"

#include <algorithm>

#include "checks/report.h"
#include "execution/block.h"

namespace ptxsim {
namespace {

constexpr uint32_t kInFlight = UINT32_MAX;  // A time that precedes nothing.

const char* name_of(Use use) {
  switch (use) {
    case Use::read: return "read";
    case Use::write: return "write";
    case Use::atomic: return "atomic";
    default: return "asynchronous copy";
  }
}

}  // namespace

RaceDetector::RaceDetector(const Block& block, int64_t bytes, int64_t threads, int granule)
    : block_(block),
      granule_shift_(std::countr_zero(static_cast<unsigned>(granule))),
      granules_((bytes + granule - 1) / granule),
      warps_((threads + kWarpSize - 1) / kWarpSize) {}

inline bool RaceDetector::precedes(const Access& earlier, int thread) const {
  if (earlier.time == 0 || earlier.thread == thread) return true;
  const int warp = earlier.thread / kWarpSize;
  const WarpOrder& order = warps_[thread / kWarpSize];
  if (warp != thread / kWarpSize) return earlier.time < order.other_warps[warp];
  return earlier.time < order.all_lanes ||
         (!order.lanes.empty() &&
          earlier.time < order.lanes[thread % kWarpSize][earlier.thread % kWarpSize]);
}

void RaceDetector::check(int thread, int pc, Use use, int64_t offset, int bytes) {
  const Access access{use == Use::async_write ? kInFlight : warps_[thread / kWarpSize].time, pc,
                      static_cast<uint16_t>(thread), use};
  const bool writes = use == Use::write || use == Use::async_write;
  for (int64_t i = offset >> granule_shift_; i <= (offset + bytes - 1) >> granule_shift_; ++i) {
    Granule& granule = granules_[i];
    if (!precedes(granule.write, thread)) report(granule.write, access, offset);
    for (const Access& read : granule.reads) {
      if (read.use != use && !precedes(read, thread)) report(read, access, offset);
    }
    if (writes) {
      granule = {access, {}};
    } else {
      add_read(granule, access);
    }
  }
}

// Replaces a read that this one follows, and otherwise keeps reads of two warps if it can.
inline void RaceDetector::add_read(Granule& granule, const Access& read) const {
  auto& [first, second] = granule.reads;
  if (precedes(first, read.thread)) {
    first = read;
  } else if (precedes(second, read.thread) || read.thread / kWarpSize != first.thread / kWarpSize) {
    second = read;
  }
}

void RaceDetector::land(int thread, int pc, int64_t offset, int bytes) {
  for (int64_t i = offset >> granule_shift_; i <= (offset + bytes - 1) >> granule_shift_; ++i) {
    granules_[i].write = {warps_[thread / kWarpSize].time, pc, static_cast<uint16_t>(thread),
                          Use::write};
  }
}

void RaceDetector::release(int warp, Clock& clock) {
  WarpOrder& order = warps_[warp];
  order.other_warps[warp] = ++order.time;
  for (int i = 0; i < kMostWarps; ++i) clock[i] = std::max(clock[i], order.other_warps[i]);
}

void RaceDetector::acquire(int warp, const Clock& clock) {
  WarpOrder& order = warps_[warp];
  for (int i = 0; i < kMostWarps; ++i)
    order.other_warps[i] = std::max(order.other_warps[i], clock[i]);
  order.all_lanes = std::max(order.all_lanes, clock[warp]);
}

void RaceDetector::synchronise_lanes(int warp, Mask lanes) {
  WarpOrder& order = warps_[warp];
  ++order.time;
  if (lanes == kAllLanes) {
    order.all_lanes = order.time;
    return;
  }
  order.lanes.resize(kWarpSize);
  Clock joined{};
  for_each_lane(lanes, [&](int lane) {
    for (int i = 0; i < kWarpSize; ++i) joined[i] = std::max(joined[i], order.lanes[lane][i]);
    joined[lane] = order.time;
  });
  for_each_lane(lanes, [&](int lane) { order.lanes[lane] = joined; });
}

void RaceDetector::report(const Access& earlier, const Access& later, int64_t offset) const {
  throw Stop(Fault::race,
             text("nothing orders this {} of byte {} after the {} by {} at {}", name_of(later.use),
                  offset, name_of(earlier.use), block_.describe_thread(earlier.thread),
                  block_.grid().kernel.describe_line(earlier.pc)),
             later.thread % kWarpSize);
}

}  // namespace ptxsim
