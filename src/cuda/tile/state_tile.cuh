// What the delta rule and the SSD scan share: finding a sequence, and its state's way to and from
// registers.
#pragma once

#include "cuda/tile/elements.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// The place of a block of 16×16 among those that are not above the diagonal.
constexpr int lower_block(int row, int column) { return row * (row + 1) / 2 + column; }

struct TokenRange {
  // Boundaries outside the tokens give an empty sequence.
  static SOLKERN_DEVICE TokenRange of_sequence(const View<1>& cu_seqlens, int64_t tokens,
                                               int64_t n) {
    if (cu_seqlens.data == nullptr) return {n, 0, tokens};
    const int64_t start = load_index(cu_seqlens, n);
    const int64_t end = load_index(cu_seqlens, n + 1);
    if (start < 0 || end < start || end > tokens) return {};
    return {0, start, end - start};
  }

  SOLKERN_DEVICE int64_t end() const { return start + length; }

  int64_t item;
  int64_t start;
  int64_t length;
};

// Calls visit(element, its place in memory) for those of the tile that a smaller matrix has too.
template <int kColumns, class Visitor>
SOLKERN_DEVICE void visit_stored(Accumulator<kFragment, kColumns>& tile, float* matrix,
                                 int64_t row_stride, int64_t column_stride, int rows, int columns,
                                 Visitor visit) {
  float* first = matrix + lane_row() * row_stride + lane_column() * column_stride;
  tile.for_each([&](float& own, Place at) {
    const int row = 8 * at.slot;
    const int column = 8 * at.across + at.in_pair;
    if (row < rows - lane_row() && column < columns - lane_column()) {
      visit(own, first[row * row_stride + column * column_stride]);
    }
  });
}

}  // namespace solkern::cuda
