// What warpgroups have in common on Hopper and Blackwell: their roles, barriers and fences.
#pragma once

#include <cutlass/numeric_types.h>
// These must follow CUTLASS's basic declarations.
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include "cuda/ptx/named_barrier.cuh"
#include "cuda/tile/uniform.cuh"
#include "cuda/warpgroup/gpus.h"

namespace solkern::cuda {

inline constexpr int kWarpgroupWarps = 4;
inline constexpr int kWarpgroupThreads = kWarpgroupWarps * kWarpSize;
inline constexpr int kWarpgroupRows = 64;

SOLKERN_DEVICE int warpgroup_index() { return uniform_warp_index() / kWarpgroupWarps; }

// True in one lane of the warp, all of which must ask. It is the same lane every time.
SOLKERN_DEVICE bool is_elected() { return cute::elect_one_sync() != 0; }

// A warpgroup that only fetches gives registers to those that multiply. Counts are multiples of 8,
// and the warpgroups' counts add up to no more than they started with.
template <int kRegisters>
SOLKERN_DEVICE void shrink_registers() {
  cutlass::arch::warpgroup_reg_dealloc<kRegisters>();
}

template <int kRegisters>
SOLKERN_DEVICE void grow_registers() {
  cutlass::arch::warpgroup_reg_alloc<kRegisters>();
}

// Shows this thread's writes to shared memory to the products and TMA stores that a barrier orders
// after this. cp.async's writes need it too, after their wait.
SOLKERN_DEVICE void fence_for_async_readers() { cutlass::arch::fence_view_async_shared(); }

// The threads of one warpgroup that multiplies. Those warpgroups are numbered from 0, and use the
// named barriers from 15 down: one each, and one more for all.
class WarpgroupThreads {
 public:
  SOLKERN_DEVICE explicit WarpgroupThreads(int index) : index_(index) {}

  SOLKERN_DEVICE int index() const { return index_; }
  static SOLKERN_DEVICE int warp() { return warp_index() % kWarpgroupWarps; }
  // This warp has the 16 rows from here on, of all sums and left operands.
  static SOLKERN_DEVICE int first_row() { return warp() * (kWarpgroupRows / kWarpgroupWarps); }

  // One warp's wait says nothing of the others' products, so this must come between a wait and a
  // write to what the products read from shared memory.
  SOLKERN_DEVICE void sync() const { sync_at_barrier<kWarpgroupThreads>(kLastBarrier - index_); }

  // What the group's threads wrote to shared memory is ready for its products and TMA stores.
  SOLKERN_DEVICE void publish() const {
    fence_for_async_readers();
    sync();
  }

 protected:
  static constexpr int kLastBarrier = 15;

 private:
  int index_;
};

// The most batches of products that a warpgroup may have started and not waited for.
inline constexpr int kMostPendingBatches = 4;

// The shared memory behind kGroups warpgroups, each with kColumns columns of tensor memory. Only
// Blackwell uses it.
template <int kGroups, int kColumns>
struct WarpgroupStorage {
  cutlass::arch::ClusterBarrier batch_ended[kGroups][kMostPendingBatches];
  uint32_t tensor_memory;
};

// kCount columns of some Sums or of a LeftOperand, from column kFirst on.
template <class Whole, int kFirst, int kCount>
struct ColumnsOf {
  Whole& whole;
};

// target = a·bᵀ over kDepth columns of each, plus the target if `adds`.
template <DType kType, int kDepth, class Target, class Left, class Right>
struct Product {
  static_assert(kDepth % 16 == 0);
  Target target;
  Left a;
  Right b;
  bool adds;
};

}  // namespace solkern::cuda
