#pragma once

#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// A warp's sums over earlier segments of a long sum, in global memory. Each lane reads back only
// what it wrote, so no barrier is needed.
template <int kRows, int kColumns>
class Carry {
  using Sums = Accumulator<kRows, kColumns>;

 public:
  SOLKERN_DEVICE void store(const Sums& sums) {
    SOLKERN_UNROLL
    for (int i = 0; i < kPieces; ++i) {
      const float* four = sums.values[i / Sums::kAcross][i % Sums::kAcross];
      pieces_[i][lane_index()] = {four[0], four[1], four[2], four[3]};
    }
  }

  // sums += diag(factors)·this
  SOLKERN_DEVICE void add_to(Sums& sums, const RowValues<kRows>& factors) const {
    SOLKERN_UNROLL
    for (int i = 0; i < kPieces; ++i) {
      const int down = i / Sums::kAcross;
      const float4 piece = pieces_[i][lane_index()];
      float* four = sums.values[down][i % Sums::kAcross];
      four[0] += factors[2 * down] * piece.x;
      four[1] += factors[2 * down] * piece.y;
      four[2] += factors[2 * down + 1] * piece.z;
      four[3] += factors[2 * down + 1] * piece.w;
    }
  }

 private:
  static constexpr int kPieces = Sums::kDown * Sums::kAcross;

  float4 pieces_[kPieces][kWarpSize];
};

}  // namespace solkern::cuda
