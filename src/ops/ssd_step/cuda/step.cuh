// h ← exp(dt·a)·h + dt·x·bᵀ;  y = (h·c + d∘x) ∘ silu(z), for one token.
//
// It is bound by memory. A warp takes four rows of one state, and a lane four neighbouring columns
// of each. The warp asks for all of its inputs before it uses any, so up to 128 columns take one
// trip to memory, after the one for the slot's index.
//
// The kernels differ only in their Columns, which loads and stores a lane's four columns.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/activations.cuh"
#include "cuda/tile/sequence_slots.cuh"
#include "ops/ssd_step/cuda/kernels.h"

namespace solkern::cuda::step {

inline constexpr int kRows = 4;     // Of a warp.
inline constexpr int kColumns = 4;  // Of a lane, at a time.
inline constexpr int kThreads = SsdStepCall::kRowsInBlock / kRows * kWarpSize;

// A warp's share of the work.
struct Task {
  SOLKERN_DEVICE explicit Task(const SsdStepCall& p) : item(blockIdx.x) {
    // The shuffle tells the compiler that no branch on the rows splits a warp.
    first_row = p.blocks_in_head.take_remainder(item) * SsdStepCall::kRowsInBlock +
                kRows * __shfl_sync(kAllLanes, warp_index(), 0);
    head = p.heads.take_remainder(item);
    group = head / p.heads_in_group;
    rows = p.head_size - static_cast<int>(first_row);
    slots = {p.pool, item};
    slots.settle(p.pool, item, p.tokens);
    read_rows = slots.is_computed() && slots.reads(p.pool) ? rows : 0;
  }

  SOLKERN_DEVICE int64_t slot_after(const SsdStepCall& p, int tokens) const {
    return slots.is_computed() ? slots.after(p.pool, item, tokens, p.tokens) : -1;
  }

  unsigned item, head, group, first_row;
  int rows;       // From first_row to the end of the head.
  int read_rows;  // The same, or 0 if no state is read.
  SequenceSlots slots;
};

// Lane n gets the sum of sums[n % 4] over all lanes.
SOLKERN_DEVICE float sum_rows_over_lanes(const float (&sums)[kRows]) {
  const auto join = [](float lower, float upper, int bit) {
    const bool is_upper = (lane_index() & bit) != 0;
    return (is_upper ? upper : lower) + __shfl_xor_sync(kAllLanes, is_upper ? lower : upper, bit);
  };
  return sum_over_lanes<kRows>(join(join(sums[0], sums[1], 1), join(sums[2], sums[3], 1), 2));
}

// One token's numbers for the rows of a warp, not yet converted. Lane n has those of row n % 4.
struct RowInputs {
  SOLKERN_DEVICE RowInputs(const SsdStepCall& p, const Task& task, int token)
      : row(task.first_row + min(lane_index() % kRows, task.rows - 1)),
        x(RawFloat::load(p.x, task.item, token, task.head, row)),
        raw_dt(RawFloat::load(p.dt, task.item, token, task.head, row)),
        dt_bias(RawFloat::load_if(p.dt_bias.data != nullptr, p.dt_bias, task.head, row)),
        a(RawFloat::load(p.a, task.head, row)),
        d(RawFloat::load_if(p.d.data != nullptr, p.d, task.head, row)),
        z(RawFloat::load_if(p.z.data != nullptr, p.z, task.item, token, task.head, row)) {}

  SOLKERN_DEVICE float dt(const SsdStepCall& p) const {
    const float linear = raw_dt.value() + dt_bias.value();
    return p.dt_softplus ? softplus(linear) : linear;
  }

  // `sums` are this lane's parts of h·c.
  SOLKERN_DEVICE void store_output(const SsdStepCall& p, const Task& task, int token,
                                   const float (&sums)[kRows]) const {
    float y = sum_rows_over_lanes(sums);
    if (lane_index() >= min(kRows, task.rows)) return;
    if (p.d.data != nullptr) y = fmaf(d.value(), x.value(), y);
    if (p.z.data != nullptr) y *= silu(z.value());
    store_float(task.slots.is_computed() ? y : task.slots.filler(), p.output, task.item, token,
                task.head, row);
  }

  unsigned row;
  RawFloat x, raw_dt, dt_bias, a, d, z;
};

template <class Columns>
__global__ void __launch_bounds__(kThreads, Columns::kBlocksOnMultiprocessor)
    ssd_step(const __grid_constant__ SsdStepCall p) {
  follow_earlier_launch();
  const Task task(p);
  if (task.rows <= 0) return;
  const RowInputs inputs(p, task, 0);
  int column = kColumns * lane_index();
  Columns columns(p, task, column);

  const int64_t slot = task.slot_after(p, 1);
  const int stored_rows = slot >= 0 ? task.rows : 0;
  const int64_t to_slot = (slot - task.slots.source()) * p.state.strides[0];
  const float x = inputs.x.value();
  const float dt = inputs.dt(p);
  const float row_decay = exp2(kLog2E * dt * inputs.a.value());
  float sums[kRows] = {};
#pragma unroll 1
  for (int done = kColumns * kWarpSize;; done += kColumns * kWarpSize) {
    const Run<kColumns> b = columns.b();
    const Run<kColumns> c = columns.c();
    SOLKERN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float input = __shfl_sync(kAllLanes, dt * x, r);
      const Run<kColumns> decay = columns.decay(p, r, dt, row_decay);
      Run<kColumns> h = columns.state(r);
      SOLKERN_UNROLL
      for (int i = 0; i < kColumns; ++i) {
        h[i] = fmaf(decay[i], h[i], input * b[i]);
        if (Columns::has(p, column, i)) sums[r] = fmaf(h[i], c[i], sums[r]);
      }
      if (r < stored_rows) columns.store_state(p, to_slot, r, column, h);
    }
    if (done >= p.state_size) break;
    column = opaque(done) + kColumns * lane_index();
    columns = Columns(p, task, column);
  }
  inputs.store_output(p, task, 0, sums);
}

}  // namespace solkern::cuda::step
