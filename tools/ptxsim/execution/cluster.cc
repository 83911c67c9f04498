#include "execution/cluster.h"

#include <algorithm>

#include "checks/report.h"

namespace ptxsim {

Cluster::Cluster(Grid& grid, int64_t index)
    : grid_(grid),
      index_(index),
      races_(*this, volume(grid.cluster_shape) * grid.watched_bytes(),
             volume(grid.cluster_shape) * grid.warps_in_block(), grid.kernel.shared_granule),
      live_warps_(volume(grid.cluster_shape) * grid.warps_in_block()) {
  if (live_warps_ > RaceDetector::kMostWarps) {
    throw Stop(Fault::unsupported,
               text("clusters of more than {} warps", RaceDetector::kMostWarps));
  }
  for (int rank = 0; rank < volume(grid.cluster_shape); ++rank) blocks_.emplace_back(*this, rank);
}

void Cluster::run(std::mt19937_64& random) {
  const size_t first = blocks_.size() > 1 ? random() % blocks_.size() : 0;
  for (size_t i = 0; i < blocks_.size(); ++i) blocks_[(first + i) % blocks_.size()].run(random);
}

bool Cluster::has_exited() const { return live_warps_ == 0; }

bool Cluster::is_stuck() const {
  return std::all_of(blocks_.begin(), blocks_.end(),
                     [](const Block& block) { return block.has_exited() || block.is_stuck(); });
}

void Cluster::report_deadlock(int64_t blocks_not_admitted) const {
  std::find_if_not(blocks_.begin(), blocks_.end(), std::mem_fn(&Block::has_exited))
      ->report_deadlock(blocks_not_admitted);
}

Block& Cluster::block(uint64_t rank) {
  if (rank >= blocks_.size()) {
    throw Stop(Fault::out_of_bounds, text("block {} of a cluster of {}", rank, blocks_.size()));
  }
  if (blocks_[rank].has_exited()) {
    throw Stop(Fault::undefined_behaviour,
               text("the shared memory of block {} of the cluster, which has exited", rank));
  }
  return blocks_[rank];
}

void Cluster::arrive(Warp& warp) {
  if (std::count(arrived_.begin(), arrived_.end(), &warp) > 0) {
    throw Stop(Fault::undefined_behaviour, "it arrives twice at the cluster's barrier");
  }
  races_.release(warp.number(), arriving_clock_);
  arrived_.push_back(&warp);
  release_if_complete();
}

void Cluster::wait(Warp& warp) {
  if (std::count(arrived_.begin(), arrived_.end(), &warp) == 0)
    return races_.acquire(warp.number(), passed_clock_);
  waiting_.push_back(&warp);
  warp.suspend("it waits at the cluster's barrier, which too few threads reach");
}

void Cluster::note_exit() {
  --live_warps_;
  std::erase_if(arrived_, std::mem_fn(&Warp::has_exited));
  release_if_complete();
}

void Cluster::release_if_complete() {
  if (arrived_.empty() || std::ssize(arrived_) < live_warps_) return;
  passed_clock_ = arriving_clock_;
  for (Warp* warp : waiting_) {
    races_.acquire(warp->number(), passed_clock_);
    warp->resume();
  }
  arrived_.clear();
  waiting_.clear();
  ++grid_.progress;
}

std::string Cluster::describe_thread(int thread) const {
  const int64_t in_block = grid_.warps_in_block() * kWarpSize;
  const std::string name = blocks_[0].describe_thread(static_cast<int>(thread % in_block));
  return blocks_.size() > 1 ? text("{} of the cluster's block {}", name, thread / in_block) : name;
}

std::string Cluster::describe_byte(int64_t offset) const {
  offset %= grid_.watched_bytes();
  if (offset < grid_.shared_bytes()) return text("byte {}", offset);
  return text("column {} of tensor memory",
              (offset - grid_.tensor_memory_offset()) / kWatchedColumnBytes % kTensorColumns);
}

}  // namespace ptxsim
