#include "checks/race_detector.h"

#include <algorithm>

#include "checks/report.h"
#include "execution/cluster.h"

namespace ptxsim {
namespace {

constexpr uint32_t kInFlight = UINT32_MAX;  // A time that precedes nothing.

const char* name_of(Use use) {
  switch (use) {
    case Use::read: return "read";
    case Use::write: return "write";
    case Use::atomic: return "atomic";
    case Use::bulk_read: return "asynchronous read";
    case Use::product_write: return "asynchronous product";
    default: return "asynchronous copy";
  }
}

}  // namespace

RaceDetector::RaceDetector(const Cluster& cluster, int64_t bytes, int64_t warps, int granule)
    : cluster_(cluster),
      granule_shift_(std::countr_zero(static_cast<unsigned>(granule))),
      granules_((bytes + granule - 1) / granule),
      warps_(warps) {}

bool RaceDetector::precedes(const Access& earlier, int thread) const {
  if (earlier.time == 0 || earlier.thread == thread) return true;
  const int warp = earlier.thread / kWarpSize;
  const WarpOrder& order = warps_[thread / kWarpSize];
  if (warp != thread / kWarpSize) return earlier.time < order.other_warps[warp];
  return earlier.time < order.all_lanes ||
         (!order.lanes.empty() &&
          earlier.time < order.lanes[thread % kWarpSize][earlier.thread % kWarpSize]);
}

void RaceDetector::check(int thread, int pc, Use use, int64_t offset, int bytes) {
  Access access = now(thread, pc, use);
  if (use >= Use::async_write) access.time = kInFlight;
  const bool writes = use != Use::read && use != Use::atomic && use != Use::bulk_read;
  const Use harmless = use == Use::bulk_read ? Use::read : use;
  for (int64_t i = offset >> granule_shift_; i <= (offset + bytes - 1) >> granule_shift_; ++i) {
    Granule& granule = granules_[i];
    if (!precedes(granule.write, thread)) report(granule.write, access, offset);
    for (const Access& read : granule.reads) {
      if (read.use != harmless && !precedes(read, thread)) report(read, access, offset);
    }
    if (use == Use::bulk_read || granule.reads_in_flight > 0 || granule.write.time == kInFlight) {
      check_asynchronous(granule, access, offset);
    }
    if (writes) {
      granule = {access, {}};
    } else if (use == Use::bulk_read) {
      ++granule.reads_in_flight;
      granule.pc_in_flight = pc;
    } else {
      add_read(granule, access);
    }
  }
}

// Even the thread that started such work must wait for it. Only products follow each other in
// order.
void RaceDetector::check_asynchronous(const Granule& granule, const Access& access,
                                      int64_t offset) const {
  const Access& write = granule.write;
  const bool accumulates = write.use == Use::product_write && access.use == Use::product_write;
  if (write.time == kInFlight && write.use != Use::async_write && !accumulates)
    report(write, access, offset);
  if (granule.reads_in_flight > 0 && access.use != Use::read && access.use != Use::bulk_read) {
    throw Stop(Fault::race,
               text("no wait orders this {} of {} after the asynchronous read at {}",
                    name_of(access.use), cluster_.describe_byte(offset),
                    cluster_.grid().kernel.describe_line(granule.pc_in_flight)),
               access.thread % kWarpSize);
  }
  const bool is_plain = write.time != 0 && write.use <= Use::async_write;
  if (access.use == Use::bulk_read && is_plain &&
      write.time >= seen_by_async_proxy_[write.thread / kWarpSize]) {
    report(write, access, offset, "no proxy fence orders");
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

void RaceDetector::complete(const Access& when, int64_t offset, int bytes) {
  for (int64_t i = offset >> granule_shift_; i <= (offset + bytes - 1) >> granule_shift_; ++i) {
    Granule& granule = granules_[i];
    if (when.use == Use::bulk_read) {
      --granule.reads_in_flight;
      add_read(granule, {when.time, when.pc, when.thread, Use::read});
    } else {
      granule.write = when;
    }
  }
}

void RaceDetector::join(Clock& clock, const Clock& other) {
  for (int i = 0; i < kMostWarps; ++i) clock[i] = std::max(clock[i], other[i]);
}

void RaceDetector::release(int warp, Clock& clock) {
  WarpOrder& order = warps_[warp];
  order.other_warps[warp] = ++order.time;
  join(clock, order.other_warps);
}

void RaceDetector::acquire(int warp, const Clock& clock) {
  WarpOrder& order = warps_[warp];
  join(order.other_warps, clock);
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

void RaceDetector::report(const Access& earlier, const Access& later, int64_t offset,
                          const char* cause) const {
  throw Stop(Fault::race,
             text("{} this {} of {} after the {} by {} at {}", cause, name_of(later.use),
                  cluster_.describe_byte(offset), name_of(earlier.use),
                  cluster_.describe_thread(earlier.thread),
                  cluster_.grid().kernel.describe_line(earlier.pc)),
             later.thread % kWarpSize);
}

}  // namespace ptxsim
