// One head's decay D[i,j] = exp(a[j+1] + … + a[i]) within a chunk.
//
// In a block of 16×16 off the diagonal, D is a product of three factors: from token j to the end of
// its block, from there to the start of the band, and from there to token i. While no step is
// positive, each is between D and 1, so none overflows and none underflows unless D does. From the
// first positive step on, rows take an exponential for each element, as the diagonal always does.
// Either way a row's bits do not depend on later steps.
#pragma once

#include "cuda/tile/decay.cuh"
#include "cuda/tile/raw_elements.cuh"

namespace solkern::cuda::ssd {

template <int kLength>
struct HeadDecay {
  static constexpr int kBlocks = kLength / kFragment;
  static constexpr int kInLane = kLength / kWarpSize;

  // One warp fills it. Each lane has the steps of tokens lane, lane + 32 and so on.
  SOLKERN_DEVICE void fill(const RawFloat (&raw)[kInLane]) {
    float steps[kInLane];
    int rise = kLength;
    SOLKERN_UNROLL
    for (int i = kInLane - 1; i >= 0; --i) {
      steps[i] = raw[i].value();
      const unsigned rises = __ballot_sync(kAllLanes, steps[i] > 0);
      if (rises != 0) rise = kWarpSize * i + __ffs(static_cast<int>(rises)) - 1;
    }
    if (lane_index() == 0) first_rise = rise;
    sums.accumulate(steps);
    __syncwarp();
    SOLKERN_UNROLL
    for (int i = 0; i < kInLane; ++i) {
      const int token = kWarpSize * i + lane_index();
      const LogDecay end = sums.at[kWarpSize * i + (lane_index() | (kFragment - 1))];
      to_block_end[token] = end.since(sums.at[token]);
      if (token % kFragment == 0) block_ends[token / kFragment] = end;
    }
  }

  SOLKERN_DEVICE bool has_risen(int token) const { return token >= first_rise; }

  ChunkDecay<kLength> sums;
  alignas(16) float to_block_end[kLength];
  // Each block's last entry of `sums`. In `sums` itself, these would all lie in one bank.
  LogDecay block_ends[kBlocks];
  int first_rise;  // The first token whose step is positive, or kLength.
};

// Decays the blocks of one band that are left of the diagonal, by the three factors.
template <int kLength>
class BandDecay {
 public:
  BandDecay() = default;
  SOLKERN_DEVICE BandDecay(const HeadDecay<kLength>& head, int row) : head_(&head) {
    const LogDecay start = head.sums.at[max(row - 1, 0)];
    from_band_start_ = RowValues<kFragment>::make([&](int slot) {
      const int token = row + RowValues<kFragment>::row(slot);
      const float factor = head.sums.at[token].since(start);
      return head.has_risen(token) ? 0 : factor;
    });
    between_ = start.since(head.block_ends[lane_index() % HeadDecay<kLength>::kBlocks]);
  }

  // Rows from the head's first rise on become 0 or NaN, neither of which counts in a RowRange.
  SOLKERN_DEVICE FloatFragment apply(FloatFragment block, int column) const {
    const float between = __shfl_sync(kAllLanes, between_, column / kFragment);
    block.scale_columns(head_->to_block_end + column);
    block.scale_rows({{between * from_band_start_[0], between * from_band_start_[1]}});
    return block;
  }

 private:
  const HeadDecay<kLength>* head_;
  float between_;  // Lane n has the factor from the end of block n to the start of the band.
  RowValues<kFragment> from_band_start_;
};

}  // namespace solkern::cuda::ssd
