// Takes a warp's part of a tile through its epilogue, for every main loop.
//
// All three deliver sums as mma.sync does, with two neighbouring columns of every eight in a lane.
// They permute the weight's rows on the way in, so that a lane's columns in each group of 4·kRun
// are one run of outputs: column 8·pair + 2·lane + i is output kRun·lane + 2·pair + i.
#pragma once

#include "cuda/gemm/epilogues.cuh"
#include "cuda/gemm/tile_order.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

template <DType kType, class Epilogue, int kRows, int kOutputs>
class WarpEpilogue {
  using Steps = EpilogueSteps<Epilogue, kType>;
  static constexpr int kRun = Epilogue::kRun;
  static constexpr int kSlots = RowValues<kRows>::kCount;

 public:
  static constexpr int kGroup = 4 * kRun;
  using Group = Accumulator<kRows, kGroup>;
  using Shared = typename Steps::Columns[kOutputs / kRun];

  // Reads all that depends on the rows or the columns alone, so that their latency is paid once.
  SOLKERN_DEVICE WarpEpilogue(const GemmParams<Epilogue>& p, const TilePlace& place, int first_row,
                              int first_output, Shared& columns)
      : steps_{p.x, p.epilogue, place.layer},
        columns_(columns),
        rows_left_(p.rows - first_row - lane_row()),
        first_output_(first_output),
        outputs_left_(p.outputs - first_output) {
    __syncwarp();
    SOLKERN_UNROLL
    for (int first = 0; first < kOutputs; first += kWarpSize * kRun) {
      const int own = first + lane_index() * kRun;
      if (own < min(kOutputs, outputs_left_))
        columns[own / kRun] = steps_.columns(first_output + own);
    }
    SOLKERN_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      const int row = min(first_row + RowValues<kRows>::row(slot), p.rows - 1);
      rows_[slot] = steps_.row(place.split * p.rows + row);
    }
    __syncwarp();
  }

  // The whole warp calls load(joined, column), for the Group of that layer's sums from there on.
  template <class Load>
  SOLKERN_DEVICE void operator()(Load load) const {
    constexpr int kReadsInFlight = 8;
    constexpr int kBatch = std::min(kReadsInFlight / kSlots, kOutputs / kGroup);
    SOLKERN_UNROLL
    for (int first = 0; first < kOutputs; first += kBatch * kGroup) {
      if (first >= outputs_left_) break;
      typename Steps::Input inputs[kBatch][kSlots];
      SOLKERN_UNROLL
      for (int i = 0; i < kBatch * kSlots; ++i) {
        const int own = own_run(first + i / kSlots * kGroup);
        inputs[i / kSlots][i % kSlots] =
            steps_.input(rows_[i % kSlots], first_output_ + min(own, outputs_left_ - kRun));
      }
      SOLKERN_UNROLL
      for (int i = 0; i < kBatch; ++i) finish_group(first + i * kGroup, inputs[i], load);
    }
  }

 private:
  static SOLKERN_DEVICE int own_run(int group) { return group + lane_index() % 4 * kRun; }

  template <class Load>
  SOLKERN_DEVICE void finish_group(int group, const typename Steps::Input (&inputs)[kSlots],
                                   Load load) const {
    Group sums[Epilogue::kJoined];
    SOLKERN_UNROLL
    for (int joined = 0; joined < Epilogue::kJoined; ++joined) sums[joined] = load(joined, group);
    if (own_run(group) >= outputs_left_) return;
    const auto columns = columns_[own_run(group) / kRun];
    SOLKERN_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      Run<kRun> runs[Epilogue::kJoined];
      SOLKERN_UNROLL
      for (int i = 0; i < Epilogue::kJoined * kRun; ++i) {
        runs[i / kRun][i % kRun] = sums[i / kRun].pair(slot, i % kRun / 2)[i % 2];
      }
      if (8 * slot < rows_left_) steps_.finish(rows_[slot], columns, inputs[slot], runs);
    }
  }

  Steps steps_;
  const Shared& columns_;
  typename Steps::Row rows_[kSlots];
  int rows_left_;  // From this lane's first.
  int first_output_;
  int outputs_left_;
};

}  // namespace solkern::cuda
