#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/runtime/kernel_set.h"
#include "cuda/runtime/pool_views.h"
#include "cuda/tile/segmentation.h"

namespace solkern::cuda {

namespace scan {
struct ScanSegment;
}

// How a call's long sequences are split. Three launches then follow each other: one sums up each
// segment from a state of zero, one chains those summaries, and one scans from the chained states.
struct ScanSplit {
  Segmentation segmentation;
  // [places, H, padded P, padded N], float32: each segment's summary, and then its first state.
  View<4> states;
  float* log_decays = nullptr;  // [places, H]: log₂ of the decay over each segment.
  // With seq_idx, a launch lists the segments. Otherwise these are null.
  scan::ScanSegment* by_number = nullptr;
  scan::ScanSegment* by_place = nullptr;
};

// A call as its kernels get it: rows are aligned, and padded with zeros. A panel is 64 columns of
// one head.
struct SsdScanCall {
  static constexpr int kColumns = 64;

  int64_t panels() const { return int64_t{heads.value()} * panels_in_head.value(); }
  int padded_state_size() const { return state_size <= 64 ? 64 : 128; }

  View<4> x, z, output;  // [B, T, H, panels in a head · 64]
  View<4> b, c;          // [B, T, G, 64 or 128]
  View<3> dt;
  View<2> d, seq_idx;
  View<1> a, dt_bias, cu_seqlens;
  View<4> initial_state, final_state;
  PoolViews pool;
  int64_t batch;
  int64_t sequences;
  int64_t tokens;
  Divisor heads;
  Divisor heads_in_group;
  Divisor panels_in_head;
  int head_size;  // Of the states, which are not padded.
  int state_size;
  float dt_min;
  float dt_max;
  bool dt_softplus;
  ScanSplit split{};
};

// Takes the workspace for a split. `side_by_side` is how many segments, with all their heads, the
// GPU runs at once.
ScanSplit plan_split(LaunchPlan& plan, const SsdScanCall& call, int64_t side_by_side);
// Turns the segments' summaries into their first states.
void chain_segments(const LaunchPlan& plan, const SsdScanCall& call);

// A kernel's `serves` and `cost` must not look at the batch, or a sequence's bits would depend on
// it.
inline KernelSet<SsdScanCall> ssd_scan_kernels("ssd_scan_kernel");

}  // namespace solkern::cuda
