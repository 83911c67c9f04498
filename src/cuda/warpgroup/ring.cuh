// The barriers of a ring of stages in shared memory, which some warps fill and others use.
#pragma once

#include "cuda/ptx/cluster_copy.cuh"
#include "cuda/warpgroup/base.cuh"

namespace solkern::cuda {

// Items are numbered from 0 for the whole life of the block, and item n goes to stage n % kStages.
// Everyone who fills or uses the ring does so for every item, in order.
template <int kStages>
class Ring {
 public:
  static SOLKERN_DEVICE uint32_t stage(uint32_t item) { return item % kStages; }

  // One thread calls this before Warpgroup::set_up. An item is ready after `fills` calls of
  // expect_bytes or mark_filled, and its stage is free after `releases` calls of release.
  SOLKERN_DEVICE void set_up(int fills, int releases) {
    SOLKERN_UNROLL
    for (int i = 0; i < kStages; ++i) {
      filled_[i].init(fills);
      freed_[i].init(releases);
    }
  }

  // A fresh barrier takes the phase before its first to have ended, so the first round goes
  // through.
  SOLKERN_DEVICE void wait_until_free(uint32_t item) const {
    freed_[stage(item)].wait(round_parity(item) ^ 1);
  }

  // From the thread that fetches. Returns the barrier for the copies that bring these bytes.
  SOLKERN_DEVICE uint64_t* expect_bytes(uint32_t item, uint32_t bytes) {
    filled_[stage(item)].arrive_and_expect_tx(bytes);
    return reinterpret_cast<uint64_t*>(&filled_[stage(item)]);
  }

  // From a whole warp that wrote its part itself. If products will read that part,
  // fence_for_async_readers comes first.
  SOLKERN_DEVICE void mark_filled(uint32_t item) const { arrive_as_warp(filled_[stage(item)]); }

  // The same, and the item also waits for the warp's earlier cp.async. The warp goes on at once, so
  // fence_for_async_readers is left to those who wait for the item.
  SOLKERN_DEVICE void mark_filled_after_copies(uint32_t item) const {
    cutlass::arch::cpasync_barrier_arrive(reinterpret_cast<const uint64_t*>(&filled_[stage(item)]));
    mark_filled(item);
  }

  // From one thread, after `publish`. Copies the item's bytes to the same place in another block of
  // the cluster, which counts as one fill of that block's ring. They are in use here until it has.
  SOLKERN_DEVICE void send(uint32_t item, const void* from, uint32_t bytes, unsigned rank) const {
    filled_[stage(item)].arrive_and_expect_tx(bytes, rank);
    copy_to_block(rank, shared_address(from), bytes, shared_address(&filled_[stage(item)]));
  }

  SOLKERN_DEVICE void wait_until_filled(uint32_t item) const {
    filled_[stage(item)].wait(round_parity(item));
  }

  // From each whole warp that used the item, after the wait for any product that read it.
  SOLKERN_DEVICE void release(uint32_t item) const { arrive_as_warp(freed_[stage(item)]); }

  // The same, to the rings of all kBlocks blocks of the cluster, which fill each other's stages.
  template <int kBlocks>
  SOLKERN_DEVICE void release_in_cluster(uint32_t item) const {
    __syncwarp();
    freed_[stage(item)].arrive(lane_index(), lane_index() < kBlocks);
  }

 private:
  static SOLKERN_DEVICE uint32_t round_parity(uint32_t item) { return item / kStages % 2; }

  static SOLKERN_DEVICE void arrive_as_warp(const cutlass::arch::ClusterBarrier& barrier) {
    __syncwarp();
    if (lane_index() == 0) barrier.arrive();
  }

  cutlass::arch::ClusterTransactionBarrier filled_[kStages];
  cutlass::arch::ClusterBarrier freed_[kStages];
};

}  // namespace solkern::cuda
