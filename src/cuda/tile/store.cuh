// Register tiles to and from rows in global memory. Lanes first trade squares, so that each holds a
// wide piece of a row and every store fills whole sectors.
#pragma once

#include "cuda/ptx/convert.cuh"
#include "cuda/ptx/memory.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// Of two lanes whose indices differ in kBit, the lower ends with both's `first` and the upper with
// both's `second`.
template <int kBit>
SOLKERN_DEVICE void trade(uint32_t& first, uint32_t& second) {
  const bool is_upper = (lane_index() & kBit) != 0;
  const uint32_t received = __shfl_xor_sync(kAllLanes, is_upper ? first : second, kBit);
  first = is_upper ? received : first;
  second = is_upper ? second : received;
}

// Where a lane's four elements of a fragment's row start, after one trade.
SOLKERN_DEVICE int traded_column() { return lane_index() % 2 * 8 + lane_index() / 2 % 2 * 4; }

// Rows past the first `rows` are zero.
SOLKERN_DEVICE Fragment load_rows(const uint16_t* from, int64_t stride, int rows) {
  Fragment fragment;
  SOLKERN_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int row = 8 * half + lane_row();
    const uint2 four = row < rows
                           ? *reinterpret_cast<const uint2*>(from + row * stride + traded_column())
                           : uint2{};
    fragment.squares[half][0] = four.x;
    fragment.squares[half][1] = four.y;
    trade<1>(fragment.squares[half][0], fragment.squares[half][1]);
  }
  return fragment;
}

// Only the first `rows` rows are written.
SOLKERN_DEVICE void store_rows(Fragment fragment, uint16_t* to, int64_t stride, int rows) {
  SOLKERN_UNROLL
  for (int half = 0; half < 2; ++half) {
    uint32_t(&pairs)[2] = fragment.squares[half];
    trade<1>(pairs[0], pairs[1]);
    const int row = 8 * half + lane_row();
    if (row < rows) store_global(to + row * stride + traded_column(), uint2{pairs[0], pairs[1]});
  }
}

// `columns` is a multiple of 8.
template <DType kType, int kRows, int kColumns>
SOLKERN_DEVICE void store_rows(const Accumulator<kRows, kColumns>& sums, uint16_t* to,
                               int64_t stride, int rows, int columns = kColumns) {
  SOLKERN_UNROLL
  for (int slot = 0; slot < RowValues<kRows>::kCount; ++slot) {
    const int row = RowValues<kRows>::row(slot);
    SOLKERN_UNROLL
    for (int first = 0; first < kColumns / 8; first += 4) {
      uint32_t pairs[4] = {};
      SOLKERN_UNROLL
      for (int i = 0; i < 4 && first + i < kColumns / 8; ++i) {
        pairs[i] = pack<kType>(sums.pair(slot, first + i)[0], sums.pair(slot, first + i)[1]);
      }
      trade<1>(pairs[0], pairs[1]);
      trade<1>(pairs[2], pairs[3]);
      trade<2>(pairs[0], pairs[2]);
      trade<2>(pairs[1], pairs[3]);
      const int column = 8 * (first + lane_index() % 4);
      if (row < rows && column < columns) {
        store_global(to + row * stride + column, uint4{pairs[0], pairs[1], pairs[2], pairs[3]});
      }
    }
  }
}

}  // namespace solkern::cuda
