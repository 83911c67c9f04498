// Register tiles to rows in global memory, by way of shared memory that belongs to one warp. That
// takes a third of the instructions that trading between lanes does.
#pragma once

#include "cuda/ptx/shared_access.cuh"
#include "cuda/tile/shared_tiles.cuh"

namespace solkern::cuda {

// For 16 rows of 32 columns. The warp must synchronise between `put` and `store`, and again before
// the next `put`.
class StagedStore {
 public:
  static constexpr int kColumns = 32;

  template <DType kType>
  SOLKERN_DEVICE void put(const Accumulator<kFragment, kColumns>& sums) {
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kFragment) {
      const Fragment fragment = narrow<kType>(sums.block(0, column));
      const auto& squares = fragment.squares;
      if constexpr (kIsHopperOrLater) {
        stmatrix_x4(
            tile_.address(0, column, lane_index() % kFragment, lane_index() / kFragment * 8),
            {squares[0][0], squares[1][0], squares[0][1], squares[1][1]});
      } else {
        SOLKERN_UNROLL
        for (int i = 0; i < 4; ++i) {
          store_shared_word(tile_.address(i / 2 * 8, column + i % 2 * 8, lane_row(), lane_column()),
                            squares[i / 2][i % 2]);
        }
      }
    }
  }

  // Where this lane's part of the rows goes, from a pointer that `store` is given.
  struct Target {
    Target() = default;
    // Only the first `rows` rows are written.
    SOLKERN_DEVICE Target(int64_t offset, int64_t stride, int rows)
        : rows_left(opaque(rows - lane_row())) {
      SOLKERN_UNROLL
      for (int half = 0; half < 2; ++half) {
        bytes[half] = 2 * (offset + (8 * half + lane_row()) * stride + own_column());
      }
    }

    int64_t bytes[2];
    int rows_left;
  };

  SOLKERN_DEVICE void store(void* base, const Target& target) const {
    SOLKERN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const uint4 vector = load_shared_vector(tile_.address(8 * half, 0, lane_row(), own_column()));
      if (8 * half < target.rows_left) {
        store_global(static_cast<char*>(base) + target.bytes[half], vector);
      }
    }
  }

 private:
  static SOLKERN_DEVICE int own_column() { return lane_index() % 4 * kVector; }

  SwizzledTile<kFragment, kColumns> tile_;
};

}  // namespace solkern::cuda
