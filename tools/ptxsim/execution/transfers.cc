#include "execution/transfers.h"

#include <algorithm>

#include "execution/block.h"

namespace ptxsim {

void start_transfer(Warp& warp, int lane, std::span<const std::byte> bytes, const SharedPlace& to,
                    const SharedPlace& barrier) {
  RaceDetector& races = warp.block().races();
  const auto size = static_cast<int>(bytes.size());
  races.check(warp.thread_number(lane), warp.pc(), Use::bulk_write, to.watched(), size);
  std::fill_n(to.pointer(), size, std::byte{kPoison});
  const auto when = races.now(warp.thread_number(lane), warp.pc(), Use::bulk_write);
  Mbarrier::at(barrier, warp, lane)
      .add_transfer(warp, size, [=, &races, copy = std::vector(bytes.begin(), bytes.end())] {
        std::copy(copy.begin(), copy.end(), to.pointer());
        races.complete(when, to.watched(), size);
      });
}

Completion start_reading(Warp& warp, int lane, const SharedPlace& from, int bytes) {
  warp.block().races().check(warp.thread_number(lane), warp.pc(), Use::bulk_read, from.watched(),
                             bytes);
  return [first = from.watched(), bytes, pc = warp.pc()](Warp& waiter, int own_lane) {
    RaceDetector& races = waiter.block().races();
    races.complete(races.now(waiter.thread_number(own_lane), pc, Use::bulk_read), first, bytes);
  };
}

}  // namespace ptxsim
