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

// Where a tile, or a part of one, starts.
struct Corner {
  const TilePlace& place;
  int row;
  int output;
};

// All that the epilogue needs of the rows alone or the columns alone. It lives in shared memory,
// and is prepared while the products run or their operands are on their way.
template <class Epilogue, int kRows, int kOutputs>
struct TileTerms {
  // Each of kThreads threads calls it. A barrier must follow.
  template <int kThreads>
  SOLKERN_DEVICE void prepare(const GemmParams<Epilogue>& p, const Corner& corner, int thread) {
#pragma unroll 1
    for (int i = thread; i < min(kRows, p.rows - corner.row); i += kThreads) {
      rows[i] = row_terms(p, corner.place.layer, corner.row + i, corner.output == 0);
    }
#pragma unroll 1
    for (unsigned i = 4 * thread; i < Epilogue::kJoined * kOutputs; i += 4 * kThreads) {
      const Layer& layer = p.epilogue.layers[corner.place.layer + i / kOutputs];
      const int output = corner.output + i % kOutputs;
      if (output >= p.outputs) continue;
      const Run<4> own_scales = weight_scales(layer, output);
      Run<4>::load_or(0, layer.bias, output).store(biases, DType::float32, i);
      own_scales.store(scales, DType::float32, i);
    }
  }

  alignas(16) float scales[Epilogue::kJoined * kOutputs];
  alignas(16) float biases[Epilogue::kJoined * kOutputs];
  RowTerms rows[kRows];
};

template <DType kType, class Epilogue, int kRows, int kOutputs>
class WarpEpilogue {
  using Steps = EpilogueSteps<Epilogue, kType>;
  static constexpr int kRun = Epilogue::kRun;
  static constexpr int kJoined = Epilogue::kJoined;
  static constexpr int kSlots = RowValues<kRows>::kCount;

 public:
  static constexpr int kGroup = 4 * kRun;
  using Group = Accumulator<kRows, kGroup>;

  // The warp's part starts at `row` and `output` within the part that `terms` describes.
  template <int kAllRows, int kAllOutputs>
  SOLKERN_DEVICE WarpEpilogue(const GemmParams<Epilogue>& p, const Corner& corner,
                              const TileTerms<Epilogue, kAllRows, kAllOutputs>& terms, int row,
                              int output)
      : steps_(p.epilogue, corner.place.layer),
        scales_(terms.scales + output),
        biases_(terms.biases + output),
        layer_stride_(kAllOutputs),
        first_row_(corner.place.split * p.rows + corner.row + row + lane_row()),
        rows_left_(p.rows - corner.row - row - lane_row()),
        first_output_(corner.output + output),
        outputs_left_(p.outputs - first_output_) {
    SOLKERN_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      rows_[slot] = terms.rows[row + RowValues<kRows>::row(slot)];
    }
  }

  // The whole warp calls load(joined, column), for the Group of that layer's sums from there on.
  template <class Load>
  SOLKERN_DEVICE void operator()(Load load) const {
    constexpr int kReadsInFlight = 8;
    constexpr int kBatch = std::min(kReadsInFlight / kSlots, kOutputs / kGroup);
    SOLKERN_UNROLL
    for (int first = 0; first < kOutputs; first += kBatch * kGroup) {
      if (first >= outputs_left_) break;
      typename Steps::Input inputs[kBatch * kSlots];
      steps_.read(inputs, [&](int i) {  // Past the edges, the last element is read again.
        return Element{
            first_row_ + min(8 * (i % kSlots), rows_left_ - 1),
            first_output_ + min(own_run(first + i / kSlots * kGroup), outputs_left_ - kRun)};
      });
      SOLKERN_UNROLL
      for (int i = 0; i < kBatch; ++i) finish_group(first + i * kGroup, inputs + i * kSlots, load);
    }
  }

 private:
  static SOLKERN_DEVICE int own_run(int group) { return group + lane_index() % 4 * kRun; }

  template <class Load>
  SOLKERN_DEVICE void finish_group(int group, const typename Steps::Input* inputs,
                                   Load load) const {
    Group sums[kJoined];
    SOLKERN_UNROLL
    for (int joined = 0; joined < kJoined; ++joined) sums[joined] = load(joined, group);
    const int own = own_run(group);
    if (own >= outputs_left_) return;
    Run<kRun> scales[kJoined];
    Run<kRun> biases[kJoined];
    SOLKERN_UNROLL
    for (int joined = 0; joined < kJoined; ++joined) {
      scales[joined] = Run<kRun>::load(scales_, DType::float32, joined * layer_stride_ + own);
      biases[joined] = Run<kRun>::load(biases_, DType::float32, joined * layer_stride_ + own);
    }
    SOLKERN_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      if (8 * slot >= rows_left_) continue;
      Run<kRun> outputs[kJoined];
      SOLKERN_UNROLL
      for (int joined = 0; joined < kJoined; ++joined) {
        Run<kRun> run;
        SOLKERN_UNROLL
        for (int i = 0; i < kRun; ++i) run[i] = sums[joined].pair(slot, i / 2)[i % 2];
        outputs[joined] = layer_outputs(run, rows_[slot].x_scale, scales[joined], biases[joined]);
      }
      steps_.finish({first_row_ + 8 * slot, first_output_ + own}, rows_[slot], inputs[slot],
                    outputs);
    }
  }

  Steps steps_;
  const float* scales_;
  const float* biases_;
  int layer_stride_;
  RowTerms rows_[kSlots];
  int first_row_;  // This lane's, in the target.
  int rows_left_;  // From this lane's first.
  int first_output_;
  int outputs_left_;
};

}  // namespace solkern::cuda
