#pragma once

#include "cuda/runtime/kernel.h"

namespace solkern {
struct StatePool;
}

namespace solkern::cuda {

// A StatePool as kernels see it. cuda/tile/sequence_slots.cuh reads it.
struct PoolViews {
  explicit PoolViews(const StatePool& pool);

  // Indices of one axis have a stride of 0 along the second.
  View<2> sources;
  View<2> targets;
  View<2> checkpoints;
  View<1> accepted;
  View<1> has_state;
  int64_t slots;
  int64_t pad_slot;
  int most_drafts;  // 0 without speculation.
  unsigned checkpoint_every;
  int most_checkpoints;
  bool has_other_targets;  // Than the slot that a sequence starts from.
  bool is_read;
  bool is_written;
};

}  // namespace solkern::cuda
