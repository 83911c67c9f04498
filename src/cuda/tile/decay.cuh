// The decay between two tokens of a chunk: exp(step[j + 1] + … + step[i]).
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// A running sum of log₂ decays. The coarse part is a multiple of 1/64 and is summed exactly, so a
// difference keeps the small steps that follow huge ones.
struct alignas(8) LogDecay {
  static SOLKERN_DEVICE LogDecay of_step(float natural_log) {
    // To come back from here, later steps would have to rise by more than float32 can hold.
    constexpr float kForgets = -200;
    const float bits = __fmul_rn(kLog2E, natural_log < kForgets ? kForgets : natural_log);
    const float coarse = rintf(64 * bits) / 64;
    return {coarse, bits - coarse};
  }

  SOLKERN_DEVICE LogDecay operator+(LogDecay other) const {
    return {coarse + other.coarse, fine + other.fine};
  }

  // The factor from an earlier token, or from before the chunk, to this one.
  SOLKERN_DEVICE float since(LogDecay earlier = {}) const {
    return exp2((coarse - earlier.coarse) + (fine - earlier.fine));
  }

  float coarse;
  float fine;
};

template <int kLength>
struct ChunkDecay {
  // One warp fills it. Each lane has the natural logs of tokens lane, lane + 32 and so on.
  SOLKERN_DEVICE void accumulate(const float (&steps)[kLength / kWarpSize]) {
    LogDecay before = {};
    SOLKERN_UNROLL
    for (int i = 0; i < kLength / kWarpSize; ++i) {
      const LogDecay own = LogDecay::of_step(steps[i]);
      const LogDecay sum =
          before + LogDecay{running_sum_over_lanes(own.coarse), running_sum_over_lanes(own.fine)};
      at[kWarpSize * i + lane_index()] = sum;
      before = {__shfl_sync(kAllLanes, sum.coarse, kWarpSize - 1),
                __shfl_sync(kAllLanes, sum.fine, kWarpSize - 1)};
    }
  }

  // block ∘ D, for the block of D at (row, column), which is not above the diagonal.
  SOLKERN_DEVICE FloatFragment apply(FloatFragment block, int row, int column) const {
    block.for_each([&](float& value, Place place) {
      const float decayed = value * at[row + place.row].since(at[column + place.column]);
      value = column < row || place.column <= place.row ? decayed : 0;
    });
    return block;
  }

  alignas(16) LogDecay at[kLength];
};

}  // namespace solkern::cuda
