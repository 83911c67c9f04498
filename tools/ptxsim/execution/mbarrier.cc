#include "execution/mbarrier.h"

#include <utility>

#include "checks/memory_access.h"
#include "checks/report.h"
#include "execution/block.h"

namespace ptxsim {
namespace {

constexpr int64_t kLargestCount = (1 << 20) - 1;

}  // namespace

Mbarrier& Mbarrier::at(const SharedPlace& place, Warp& warp, int lane) {
  const auto found = place.block->mbarriers().find(place.offset);
  if (found == place.block->mbarriers().end() ||
      !warp.block().races().precedes(found->second.initialisation_, warp.thread_number(lane))) {
    throw Stop(Fault::race,
               text("nothing orders this use of the mbarrier at byte {} after its initialisation",
                    place.offset),
               lane);
  }
  return found->second;
}

Mbarrier::Mbarrier(int64_t arrivals, const RaceDetector::Access& initialisation)
    : arrivals_(arrivals), missing_arrivals_(arrivals), initialisation_(initialisation) {
  if (arrivals < 1 || arrivals > kLargestCount)
    throw Stop(Fault::undefined_behaviour, text("an mbarrier for {} arrivals", arrivals));
}

void Mbarrier::expect_bytes(int64_t bytes) {
  missing_bytes_ += bytes;
  if (missing_bytes_ > kLargestCount)
    throw Stop(Fault::undefined_behaviour, text("an mbarrier expects {} bytes", missing_bytes_));
}

void Mbarrier::arrive(Warp& warp, int64_t count) {
  warp.block().races().release(warp.number(), arriving_);
  ++warp.block().grid().progress;
  count_arrivals(count);
}

void Mbarrier::arrive_late(const RaceDetector::Clock& clock) {
  RaceDetector::join(arriving_, clock);
  count_arrivals(1);
}

void Mbarrier::count_arrivals(int64_t count) {
  missing_arrivals_ -= count;
  if (missing_arrivals_ < 0)
    throw Stop(Fault::undefined_behaviour,
               "more threads arrive at an mbarrier than its phase waits for");
  end_phase_if_complete();
}

void Mbarrier::add_transfer(Warp& warp, int64_t bytes, std::function<void()> land) {
  Transfer& transfer = transfers_.emplace_back(Transfer{bytes, {}, std::move(land)});
  warp.block().races().release(warp.number(), transfer.clock);
  ++warp.block().grid().progress;
}

bool Mbarrier::test(Warp& warp, uint64_t parity) {
  // Transfers stop with the phase, so that one which was not counted in stays in flight.
  auto next = transfers_.begin();
  for (; next != transfers_.end() && this->parity() == parity; ++next) {
    next->land();
    RaceDetector::join(arriving_, next->clock);
    missing_bytes_ -= next->bytes;
    end_phase_if_complete();
    ++warp.block().grid().progress;
  }
  transfers_.erase(transfers_.begin(), next);
  if (this->parity() == parity) return false;
  warp.block().races().acquire(warp.number(), passed_);
  return true;
}

void Mbarrier::end_phase_if_complete() {
  if (missing_arrivals_ != 0 || missing_bytes_ != 0) return;
  missing_arrivals_ = arrivals_;
  passed_ = arriving_;
  ++phase_;
}

}  // namespace ptxsim
