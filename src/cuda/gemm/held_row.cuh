// Passes over a row by one warp, or by all four warps of a block, and the row's way to float16.
#pragma once

#include "cuda/gemm/row_blocks.h"
#include "cuda/gemm/scales.cuh"

namespace solkern::cuda {

// Of the row that this warp works on, in the block with this index.
SOLKERN_DEVICE int held_row_index(int block, bool takes_block) {
  return takes_block ? block : block * RowBlocks::kWarps + warp_index();
}

// Each warp has one stretch of the row, and holds a piece of it in registers: kRuns runs of four
// columns in each lane. Unless that is the whole stretch (kFits), each pass loads all pieces again.
template <int kRunsInPiece, bool kStretchFits>
class HeldRow {
 public:
  static constexpr bool kFits = kStretchFits;
  static constexpr int kStep = 4 * kWarpSize;
  static constexpr int kRuns = kRunsInPiece;
  using Runs = Run<4>[kRuns];

  // `columns` is a multiple of 4.
  SOLKERN_DEVICE HeldRow(int columns, bool takes_block) : takes_block_(takes_block) {
    constexpr unsigned kBlockStep = RowBlocks::kWarps * kStep;
    const int stretch = takes_block ? (columns + kBlockStep - 1) / kBlockStep * kStep : columns;
    const int begin = takes_block ? warp_index() * stretch : 0;
    first_ = begin + 4 * lane_index();
    left_ = min(begin + stretch, columns) - first_;
  }

  SOLKERN_DEVICE bool leads() const { return first_ == 0; }
  // Whether the piece that starts at column `first` has this run.
  SOLKERN_DEVICE bool has(int first, int run) const {
    return run * kStep < left_ - (first - first_);
  }

  // Calls load(runs, first column) and then visit(run, column) for each of this lane's runs. Run i
  // of a piece starts i·kStep after its first column.
  template <class Load, class Visitor>
  SOLKERN_DEVICE void pass(Load load, Visitor visit) {
    int first = first_;
#pragma unroll 1
    do {
      load(runs_, first);
      SOLKERN_UNROLL
      for (int i = 0; i < kRuns; ++i) {
        if (has(first, i)) visit(runs_[i], int64_t{first} + i * kStep);
      }
      first += kRuns * kStep;
    } while (!kFits && has(first, 0));
  }

  // The same, for runs that are as the pass before left them.
  template <class Load, class Visitor>
  SOLKERN_DEVICE void pass_again(Load load, Visitor visit) {
    if constexpr (kFits) {
      pass([](Runs&, int) {}, visit);
    } else {
      pass(load, visit);
    }
  }

  // Over the whole row. Each use in a kernel takes a `kUse` of its own.
  template <int kUse>
  SOLKERN_DEVICE float sum(float own) const {
    return over_warps<kUse>(sum_over_lanes(own), [](float a, float b) { return a + b; });
  }

  template <class Load>
  SOLKERN_DEVICE float peak(Load load) {
    float largest = 0;
    pass(load, [&](const Run<4>& run, int64_t) {
      for (const float value : run.values) largest = fmaxf(largest, fabsf(value));
    });
    return over_warps<kUseForPeak>(maximum_over_lanes(largest),
                                   [](float a, float b) { return fmaxf(a, b); });
  }

  // Stores the row as float16, and returns its norm as scales.cuh counts it, or NaN if the row is
  // not finite. The pass before found its peak.
  template <class Load>
  SOLKERN_DEVICE float store_scaled(Load load, float peak, const Rows& to, int row) {
    const Scale scale(peak);
    uint16_t* const target = to.data + row * to.stride;
    float squares = 0;
    pass_again(load, [&](const Run<4>& run, int64_t column) {
      const Run<4> scaled = map([&](float value) { return value * scale.factor(); }, run);
      SOLKERN_UNROLL
      for (int i = 0; i < 4; ++i) squares += counted_square(run[i], scaled[i]);
      scaled.store(target, DType::float16, column);
    });
    squares = sum<kUseForSquares>(squares);
    if (leads()) to.scales[row] = scale.inverse();
    return squares == 0 ? 0 : squares * reciprocal_root(squares) * scale.inverse();
  }

 private:
  static constexpr int kUseForPeak = -1;
  static constexpr int kUseForSquares = -2;

  template <int kUse, class Combine>
  SOLKERN_DEVICE float over_warps(float of_warp, Combine combine) const {
    if (!takes_block_) return of_warp;
    __shared__ float parts[RowBlocks::kWarps];
    if (lane_index() == 0) parts[warp_index()] = of_warp;
    __syncthreads();
    static_assert(RowBlocks::kWarps == 4);
    return combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
  }

  Runs runs_;
  int first_;  // This lane's first column.
  int left_;   // The columns from there to the end of the stretch.
  bool takes_block_;
};

}  // namespace solkern::cuda
