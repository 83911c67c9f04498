#include "execution/warp.h"

#include <algorithm>

#include "checks/report.h"
#include "execution/cluster.h"

namespace ptxsim {

Warp::Warp(Block& block, int index, Mask lanes)
    : block_(block),
      kernel_(block.grid().kernel),
      index_(index),
      number_(static_cast<int>(block.rank() * block.grid().warps_in_block()) + index),
      live_(lanes),
      current_{0, lanes},
      local_(kWarpSize * kernel_.local_bytes, std::byte{kPoison}) {
  Lanes poisoned;
  poisoned.fill(kPoisonedValue);
  registers_.assign(kernel_.registers, poisoned);
  for (const auto& [slot, value] : kernel_.special_registers) {
    for (int lane = 0; lane < kWarpSize; ++lane) write(slot)[lane] = value(*this, lane);
  }
}

Counts& Warp::counts() const { return block_.grid().counts[running_pc_]; }

bool Warp::follows_earlier_launch() {
  const auto precedes = [&](const RaceDetector::Access& wait) {
    return wait.thread / kWarpSize == number_ || block_.races().precedes(wait, thread_number(0));
  };
  const std::vector<RaceDetector::Access>& waits = block_.cluster().waits_for_earlier_launch;
  return follows_earlier_launch_ =
             follows_earlier_launch_ || std::any_of(waits.begin(), waits.end(), precedes);
}

Mask Warp::test(Predicate predicate) const {
  const Lanes& values = read(predicate.slot);
  Mask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= static_cast<Mask>(values[lane] & 1) << lane;
  return predicate.is_negated ? ~lanes : lanes;
}

bool Warp::run(int budget) {
  wake(Wait::memory);
  int done = 0;
  try {
    for (; done < budget && suspended_for_ == nullptr; ++done) {
      if ((current_.lanes == 0 || current_.pc >= next_other_pc_) && !choose_path()) break;
      step();
    }
  } catch (Stop& stop) {
    block_.locate(stop.report, thread(std::max(stop.lane, 0)), running_pc_);
    throw;
  }
  return done > 0;
}

void Warp::step() {
  if (current_.pc == std::ssize(kernel_.operations)) return exit(current_.lanes);
  running_pc_ = current_.pc;
  const Operation& operation = kernel_.operations[running_pc_];
  if (operation.members && !gather_members(operation)) return set_aside(Wait::lanes);
  ++current_.pc;
  ++counts().warp_instructions;
  const Mask lanes = operation.guard ? current_.lanes & test(*operation.guard) : current_.lanes;
  ++work_.instructions;
  if (operation.special_functions > 0) {
    const int64_t operations = int64_t{operation.special_functions} * std::popcount(lanes);
    counts().special_function_operations += operations;
    work_.special_functions += operations;
  }
  if (lanes != 0) async_work_.follow(operation);
  if (lanes != 0) operation.execute(*this, lanes);
}

// Returns whether every lane that the instruction names has reached it or exited.
bool Warp::gather_members(const Operation& operation) {
  std::erase_if(others_, [&](const Path& path) {
    if (path.pc == current_.pc) current_.lanes |= path.lanes;
    return path.pc == current_.pc;
  });
  const Lanes& members = read(*operation.members);
  Mask needed = 0;
  for_each_lane(operation.guard ? current_.lanes & test(*operation.guard) : current_.lanes,
                [&](int lane) {
                  if (!has_lane(members[lane], lane)) {
                    throw Stop(Fault::undefined_behaviour,
                               "a lane is missing from its own member mask", lane);
                  }
                  needed |= members[lane];
                });
  return (needed & live_ & ~current_.lanes) == 0;
}

void Warp::set_aside(Wait wait) {
  if (current_.lanes != 0) others_.push_back({current_.pc, current_.lanes, wait});
  current_.lanes = 0;
}

bool Warp::choose_path() {
  set_aside(Wait::none);
  const auto lowest_ready_pc = [&] {
    int lowest = INT_MAX;
    for (const Path& path : others_) {
      if (path.wait == Wait::none) lowest = std::min(lowest, path.pc);
    }
    return lowest;
  };
  current_.pc = lowest_ready_pc();
  std::erase_if(others_, [&](const Path& path) {
    const bool joins = path.pc == current_.pc && path.wait == Wait::none;
    if (joins) current_.lanes |= path.lanes;
    return joins;
  });
  next_other_pc_ = lowest_ready_pc();
  return current_.lanes != 0;
}

void Warp::wake(Wait wait) {
  for (Path& path : others_) {
    if (path.wait != wait) continue;
    path.wait = Wait::none;
    next_other_pc_ = std::min(next_other_pc_, path.pc);
  }
}

void Warp::branch(Mask lanes, int target) {
  if (lanes == current_.lanes) {
    current_.pc = target;
    return;
  }
  current_.lanes &= ~lanes;
  others_.push_back({target, lanes});
  next_other_pc_ = std::min(next_other_pc_, target);
}

void Warp::exit(Mask lanes) {
  live_ &= ~lanes;
  current_.lanes &= ~lanes;
  wake(Wait::lanes);  // Those that waited for these lanes look again.
  if (live_ != 0) return;
  async_work_.finish_stores(*this);
  block_.note_exit(*this);
}

void Warp::note_poll(uint64_t address) {
  const std::pair poll(running_pc_, address);
  if (std::find(recent_polls_.begin(), recent_polls_.end(), poll) != recent_polls_.end()) {
    block_.note_spin();
    set_aside(Wait::memory);
  } else {
    std::rotate(recent_polls_.begin(), recent_polls_.end() - 1, recent_polls_.end());
    recent_polls_[0] = poll;
  }
}

std::pair<std::string, int> Warp::explain_wait() const {
  if (suspended_for_ != nullptr) return {suspended_for_, std::countr_zero(live_)};
  const auto waits_for_lanes = [](const Path& path) { return path.wait == Wait::lanes; };
  if (current_.lanes != 0 || !std::all_of(others_.begin(), others_.end(), waits_for_lanes)) {
    const Mask polling = current_.lanes != 0 ? current_.lanes : others_.back().lanes;
    return {"it polls memory or an mbarrier that no resident block will change",
            std::countr_zero(polling)};
  }
  std::string reason = "its lanes wait for each other at different instructions:";
  for (const Path& path : others_) {
    reason += text(" {:#010x} at {};", path.lanes, kernel_.describe_line(path.pc));
  }
  reason.pop_back();
  return {reason, std::countr_zero(others_.back().lanes)};
}

}  // namespace ptxsim
