#pragma once

#include <array>
#include <climits>
#include <string>
#include <vector>

#include "bound/work.h"
#include "execution/async_copies.h"
#include "execution/async_work.h"
#include "execution/kernel.h"
#include "ptxsim.h"

namespace ptxsim {

class Block;

// Lanes that branch apart become separate paths. The path with the lowest program counter runs, so
// paths meet again where their branches join. A path also gives way while it waits for other lanes
// at a synchronising instruction, or polls memory.
class Warp {
 public:
  Warp(Block& block, int index, Mask lanes);

  // Runs at most `budget` instructions. Returns false if it could not run any.
  bool run(int budget);

  bool has_exited() const { return live_ == 0; }
  Block& block() const { return block_; }
  int index() const { return index_; }
  int thread(int lane) const { return index_ * kWarpSize + lane; }
  // Counted through the whole cluster, for the race detector.
  int number() const { return number_; }
  int thread_number(int lane) const { return number_ * kWarpSize + lane; }
  // Of the instruction that is running, or that it is waiting at.
  int pc() const { return running_pc_; }
  Counts& counts() const;
  WarpWork& work() { return work_; }
  const WarpWork& work() const { return work_; }

  const Lanes& read(Slot slot) const {
    const int number = static_cast<int>(slot);
    return number >= 0 ? registers_[number] : kernel_.constants[~number];
  }
  Lanes& write(Slot slot) { return registers_[static_cast<int>(slot)]; }
  // The lanes in which it is true.
  Mask test(Predicate predicate) const;

  std::byte* local_memory(int lane) { return local_.data() + lane * kernel_.local_bytes; }
  AsyncCopies& async_copies() { return async_copies_; }
  AsyncWork& async_work() { return async_work_; }
  // Whether it, or a warp that it is ordered after, has waited for the launch before this one.
  bool follows_earlier_launch();

  void branch(Mask lanes, int target);
  void exit(Mask lanes);
  // The whole warp stops until resume(). `reason` is for a deadlock's report.
  void suspend(const char* reason) { suspended_for_ = reason; }
  void resume() { suspended_for_ = nullptr; }
  bool is_suspended() const { return suspended_for_ != nullptr; }
  // Notes a volatile or atomic read. If it repeats a recent one, this is a spin loop.
  void note_poll(uint64_t address);

  // Why it makes no progress, and a lane of which that is true.
  std::pair<std::string, int> explain_wait() const;

 private:
  enum class Wait { none, lanes, memory };

  struct Path {
    int pc;
    Mask lanes;
    Wait wait = Wait::none;
  };

  void step();
  bool gather_members(const Operation& operation);
  void set_aside(Wait wait);
  bool choose_path();
  void wake(Wait wait);

  Block& block_;
  const Kernel& kernel_;
  int index_;
  int number_;
  Mask live_;
  Path current_;
  std::vector<Path> others_;
  int next_other_pc_ = INT_MAX;
  int running_pc_ = 0;
  bool follows_earlier_launch_ = false;
  const char* suspended_for_ = nullptr;
  std::array<std::pair<int, uint64_t>, 4> recent_polls_{};
  std::vector<Lanes> registers_;
  std::vector<std::byte> local_;
  AsyncCopies async_copies_;
  AsyncWork async_work_;
  WarpWork work_;
};

}  // namespace ptxsim
