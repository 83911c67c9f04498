// Brings each row of a float32 operand into float16's range, by a power of two. bfloat16 has
// float32's range, so for it all of this does nothing.
#pragma once

#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// For 16 rows. Call `include` for all of their columns, then `settle`, and only then the rest.
template <DType kType>
class RowRange {
 public:
  static constexpr bool kScales = kType == DType::float16;

  template <class Tile>
  static SOLKERN_DEVICE RowRange of(const Tile& tile) {
    RowRange range;
    range.include(tile);
    range.settle();
    return range;
  }

  // NaN does not count.
  template <int kColumns>
  SOLKERN_DEVICE void include(const Accumulator<kFragment, kColumns>& tile) {
    if constexpr (kScales) {
      SOLKERN_UNROLL
      for (int i = 0; i < kColumns / 4; ++i) {
        const float* pair = tile.pair(i % 2, i / 2);
        of_rows_[i % 2] = fmaxf(of_rows_[i % 2], fmaxf(fabsf(pair[0]), fabsf(pair[1])));
      }
    }
  }

  // The whole warp calls this. Each row's largest element will lie between 2^14 and 2^15, as far as
  // the scale and its inverse are normal floats.
  SOLKERN_DEVICE void settle() {
    if constexpr (kScales) {
      constexpr unsigned kTarget = kBias + 14;
      SOLKERN_UNROLL
      for (float& of_row : of_rows_.values) {
        const unsigned exponent =
            __float_as_uint(maximum_over_lanes<1, 4>(of_row)) >> kMantissaBits;
        of_row = __uint_as_float((kBias + kTarget - max(exponent, 15U)) << kMantissaBits);
      }
    }
  }

  SOLKERN_DEVICE Fragment narrow(FloatFragment block) const {
    if constexpr (kScales) block.scale_rows(of_rows_);
    return cuda::narrow<kType>(block);
  }

  // The tile as an operand, narrowed as it is used.
  template <class Tile>
  struct Narrowed {
    template <Side>
    SOLKERN_DEVICE Fragment fragment(int row, int column) const {
      return range.narrow(tile.block(row, column));
    }

    const RowRange& range;
    const Tile& tile;
  };

  template <class Tile>
  SOLKERN_DEVICE Narrowed<Tile> operand(const Tile& tile) const {
    return {*this, tile};
  }

  // With kScales, what the rows of a product with the narrowed operand must be multiplied by.
  SOLKERN_DEVICE RowValues<kFragment> inverses() const {
    return RowValues<kFragment>::make([&](int slot) {
      return __uint_as_float((2 * kBias << kMantissaBits) - __float_as_uint(of_rows_[slot]));
    });
  }

  // The same, into an array of 16 in shared memory.
  SOLKERN_DEVICE void store_inverses(float* to) const {
    if (kScales && lane_column() == 0) {
      to[lane_row()] = inverses()[0];
      to[8 + lane_row()] = inverses()[1];
    }
  }

 private:
  static constexpr unsigned kBias = 127;  // Of float32's exponent.
  static constexpr int kMantissaBits = 23;

  RowValues<kFragment> of_rows_ = {{0, 0}};  // The largest magnitudes, and then the scales.
};

}  // namespace solkern::cuda
