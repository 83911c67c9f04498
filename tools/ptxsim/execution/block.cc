#include "execution/block.h"

#include <algorithm>

#include "checks/report.h"
#include "execution/cluster.h"

namespace ptxsim {
namespace {

constexpr int kTurnsInARow = 4;  // Keeps the block's registers in the host's cache.
constexpr int kLongestTurn = 512;
// Each spin gives the block's other warps a turn, so this is about half a million instructions.
constexpr int64_t kMostSpins = 2000;

std::string coordinates(const Dim3& at) { return text("({}, {}, {})", at[0], at[1], at[2]); }

}  // namespace

Block::Block(Cluster& cluster, int rank)
    : cluster_(cluster),
      grid_(cluster.grid()),
      rank_(rank),
      index_(grid_.block_index(cluster.index(), rank)),
      shared_(grid_.shared_bytes(), std::byte{kPoison}),
      races_(cluster.races()),
      first_watched_(rank * grid_.watched_bytes()) {
  for (int64_t rest = volume(grid_.block_shape); rest > 0; rest -= kWarpSize) {
    const Mask lanes = rest >= kWarpSize ? kAllLanes : (Mask{1} << rest) - 1;
    order_.push_back(&warps_.emplace_back(*this, static_cast<int>(live_warps_++), lanes));
  }
}

void Block::run(std::mt19937_64& random) {
  for (auto turns = 1 + random() % kTurnsInARow; turns > 0 && !has_exited(); --turns) {
    std::shuffle(order_.begin(), order_.end(), random);
    could_run_ = false;
    for (Warp* warp : order_) {
      if (warp->run(1 + static_cast<int>(random() % kLongestTurn))) could_run_ = true;
    }
  }
}

void Block::arrive(Warp& warp, int64_t barrier, int64_t threads, bool waits) {
  if (barrier >= std::ssize(barriers_) || threads % kWarpSize != 0) {
    throw Stop(Fault::undefined_behaviour, text("barrier {} for {} threads", barrier, threads));
  }
  Barrier& state = barriers_[barrier];
  if (state.arrived_warps > 0 && state.threads != threads) {
    throw Stop(Fault::undefined_behaviour,
               text("warps disagree on how many threads barrier {} waits for", barrier));
  }
  arrive(warp, state, threads, waits);
}

void Block::meet_warpgroup(Warp& warp) {
  arrive(warp, warpgroup_barriers_[warp.index() / 4], int64_t{4} * kWarpSize, true);
}

void Block::arrive(Warp& warp, Barrier& barrier, int64_t threads, bool waits) {
  barrier.threads = threads;
  ++barrier.arrived_warps;
  races_.release(warp.number(), barrier.clock);
  if (waits) {
    barrier.waiting.push_back(&warp);
    warp.suspend("it waits at a barrier that too few threads reach");
  }
  release_if_complete(barrier);
}

void Block::release_if_complete(Barrier& barrier) {
  const bool is_for_all = barrier.threads == 0;
  const int64_t warps = is_for_all ? live_warps_ : barrier.threads / kWarpSize;
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < warps) return;
  for (Warp* warp : barrier.waiting) {
    races_.acquire(warp->number(), barrier.clock);
    if (is_for_all) races_.acquire(warp->number(), exited_clock_);
    warp->resume();
  }
  barrier = {};
}

void Block::note_exit(const Warp& warp) {
  --live_warps_;
  ++grid_.progress;
  races_.release(warp.number(), exited_clock_);
  for (Barrier& barrier : barriers_) release_if_complete(barrier);
  cluster_.note_exit();
  if (has_exited()) tensor_memory_.require_all_freed();
}

void Block::note_spin() {
  spins_ = progress_at_first_spin_ == grid_.progress ? spins_ + 1 : 1;
  progress_at_first_spin_ = grid_.progress;
}

bool Block::is_stuck() const {
  return !could_run_ || (progress_at_first_spin_ == grid_.progress && spins_ > kMostSpins);
}

void Block::report_deadlock(int64_t blocks_not_admitted) const {
  // Warps at a barrier may only be waiting for the one that is really stuck.
  const auto rank = [](const Warp& warp) {
    return std::pair(warp.has_exited(), warp.is_suspended());
  };
  const Warp& culprit =
      *std::min_element(warps_.begin(), warps_.end(),
                        [&](const Warp& a, const Warp& b) { return rank(a) < rank(b); });
  const auto [reason, lane] = culprit.explain_wait();
  Stop stop(Fault::deadlock, reason);
  if (blocks_not_admitted > 0) {
    stop.report.detail +=
        text(", and {} more blocks do not fit on the device", blocks_not_admitted);
  }
  locate(stop.report, culprit.thread(lane), culprit.pc());
  throw Stop(std::move(stop));
}

std::string Block::describe_thread(int thread) const {
  return "thread " + coordinates(unflatten(thread, grid_.block_shape));
}

void Block::locate(Report& report, int thread, int pc) const {
  report.thread = describe_thread(thread) + " of block " + coordinates(index_);
  report.source_line = grid_.kernel.describe_line(pc);
}

}  // namespace ptxsim
