#include "checks/launch_order.h"

#include <utility>

#include "checks/report.h"

namespace ptxsim {

void LaunchOrder::begin_launch(bool may_start_early) {
  // Unless the last launch waited before it let this one start, what it overlapped may still run
  // too.
  if (has_any_wait_ && !next_may_pass_) running_.clear();
  for (const auto& [number, page] : std::exchange(own_, {})) {
    running_[number].read |= page.read;
    running_[number].written |= page.written;
  }
  if (!may_start_early) running_.clear();
  has_any_wait_ = next_may_pass_ = false;
}

void LaunchOrder::note(uint64_t address, int64_t bytes, bool writes, bool has_waited) {
  for (const uint64_t end = address + bytes; address < end;) {
    const uint64_t number = address / kPageBytes;
    Page& own = own_[number];
    const auto earlier = has_waited ? running_.end() : running_.find(number);
    for (; address < end && address / kPageBytes == number; address += kWordBytes) {
      const size_t word = address % kPageBytes / kWordBytes;
      (writes ? own.written : own.read).set(word);
      if (earlier != running_.end() &&
          (earlier->second.written[word] || (writes && earlier->second.read[word]))) {
        throw Stop(Fault::race, text("no griddepcontrol.wait orders this {} of global memory after "
                                     "an earlier launch's use of it",
                                     writes ? "write" : "read"));
      }
    }
  }
}

}  // namespace ptxsim
