// Matrices in a warp's registers, and their products on tensor cores.
//
// Everything is made of 8×8 squares, in which lane 4r + c holds row r, columns 2c and 2c + 1. Every
// product is A·Bᵀ, so the columns of both operands run along the sum.
#pragma once

#include "cuda/ptx/convert.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/tile/warp.cuh"

namespace solkern::cuda {

inline constexpr int kFragment = 16;

// The first row and column that this lane holds in each square.
SOLKERN_DEVICE int lane_row() { return lane_index() / 4; }
SOLKERN_DEVICE int lane_column() { return lane_index() % 4 * 2; }

enum class Side { left, right };

// 16×16 elements of 16 bits.
struct alignas(16) Fragment {
  SOLKERN_DEVICE Fragment transposed() const {
    return {{{movmatrix(squares[0][0]), movmatrix(squares[1][0])},
             {movmatrix(squares[0][1]), movmatrix(squares[1][1])}}};
  }

  uint32_t squares[2][2];
};

// One number for each row of a tile that this lane holds.
template <int kRows>
struct RowValues {
  static constexpr int kCount = kRows / 8;

  static SOLKERN_DEVICE int row(int slot) { return 8 * slot + lane_row(); }

  template <class Function>
  static SOLKERN_DEVICE RowValues make(Function of_slot) {
    RowValues result;
    SOLKERN_UNROLL
    for (int slot = 0; slot < kCount; ++slot) result.values[slot] = of_slot(slot);
    return result;
  }

  static SOLKERN_DEVICE RowValues all(float value) {
    return make([&](int) { return value; });
  }

  SOLKERN_DEVICE float& operator[](int slot) { return values[slot]; }
  SOLKERN_DEVICE float operator[](int slot) const { return values[slot]; }

  float values[kCount];
};

// An element's place in a tile.
struct Place {
  int row;
  int column;
  // Its register. These are constants once loops are unrolled, and `slot` also indexes RowValues.
  int slot;
  int across;
  int in_pair;
};

// A tile of float32, which starts as zero.
template <int kRows, int kColumns>
struct Accumulator {
  static_assert(kRows % kFragment == 0 && kColumns % 8 == 0);
  static constexpr int kDown = kRows / kFragment;
  static constexpr int kAcross = kColumns / 8;

  // Calls visit(element, place) for this lane's elements.
  template <class Visitor>
  SOLKERN_DEVICE void for_each(Visitor visit) {
    SOLKERN_UNROLL
    for (int across = 0; across < kAcross; ++across) {
      SOLKERN_UNROLL
      for (int slot = 0; slot < 2 * kDown; ++slot) {
        SOLKERN_UNROLL
        for (int i = 0; i < 2; ++i) {
          visit(pair(slot, across)[i], Place{RowValues<kRows>::row(slot),
                                             8 * across + lane_column() + i, slot, across, i});
        }
      }
    }
  }

  SOLKERN_DEVICE void operator+=(const Accumulator& other) {
    for_each([&](float& value, Place at) { value += other[at]; });
  }

  SOLKERN_DEVICE float operator[](Place at) const { return pair(at.slot, at.across)[at.in_pair]; }

  SOLKERN_DEVICE void scale_rows(const RowValues<kRows>& factors) {
    for_each([&](float& value, Place at) { value *= factors[at.slot]; });
  }

  SOLKERN_DEVICE void scale_columns(const float* factors) {
    for_each([&](float& value, Place at) { value *= factors[at.column]; });
  }

  // This lane's two elements of a square.
  SOLKERN_DEVICE float* pair(int slot, int across) {
    return values[slot / 2][across] + slot % 2 * 2;
  }
  SOLKERN_DEVICE const float* pair(int slot, int across) const {
    return values[slot / 2][across] + slot % 2 * 2;
  }

  // A copy of 16×16 of it.
  SOLKERN_DEVICE Accumulator<kFragment, kFragment> block(int row, int column) const {
    Accumulator<kFragment, kFragment> copy;
    SOLKERN_UNROLL
    for (int i = 0; i < 8; ++i) {
      copy.values[0][i / 4][i % 4] = values[row / kFragment][column / 8 + i / 4][i % 4];
    }
    return copy;
  }

  alignas(16) float values[kDown][kAcross][4] = {};
};

using FloatFragment = Accumulator<kFragment, kFragment>;

template <DType kType>
SOLKERN_DEVICE Fragment narrow(const FloatFragment& block) {
  Fragment fragment;
  SOLKERN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* pair = block.pair(i / 2, i % 2);
    fragment.squares[i / 2][i % 2] = pack<kType>(pair[0], pair[1]);
  }
  return fragment;
}

template <DType kType>
SOLKERN_DEVICE FloatFragment widen(const Fragment& fragment) {
  FloatFragment block;
  SOLKERN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float2 values = unpack<kType>(fragment.squares[i / 2][i % 2]);
    block.pair(i / 2, i % 2)[0] = values.x;
    block.pair(i / 2, i % 2)[1] = values.y;
  }
  return block;
}

// The 16×16 of `sums` at (row, column) += a·bᵀ. A tile's last block may be only 8 wide.
template <DType kType, int kRows, int kColumns>
SOLKERN_DEVICE void multiply_add(Accumulator<kRows, kColumns>& sums, int row, int column,
                                 const Fragment& a, const Fragment& b) {
  SOLKERN_UNROLL
  for (int half = 0; half < 2; ++half) {
    if (column + 8 * half >= kColumns) break;
    mma<kType>(sums.values[row / kFragment][column / 8 + half],
               uint4{a.squares[0][0], a.squares[1][0], a.squares[0][1], a.squares[1][1]},
               uint2{b.squares[half][0], b.squares[half][1]});
  }
}

// The same, over only the first 8 columns of the fragments.
template <DType kType, int kRows, int kColumns>
SOLKERN_DEVICE void multiply_add_half(Accumulator<kRows, kColumns>& sums, int row, int column,
                                      const Fragment& a, const Fragment& b) {
  SOLKERN_UNROLL
  for (int half = 0; half < 2; ++half) {
    mma<kType>(sums.values[row / kFragment][column / 8 + half],
               uint2{a.squares[0][0], a.squares[1][0]}, b.squares[half][0]);
  }
}

// An operand is anything with fragment<side>(row, column). This one holds its fragments.
template <int kRows, int kColumns>
struct Operand {
  template <Side kSide, class Source>
  static SOLKERN_DEVICE Operand load(const Source& source) {
    Operand operand;
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; row += kFragment) {
      SOLKERN_UNROLL
      for (int column = 0; column < kColumns; column += kFragment) {
        operand.fragments[row / kFragment][column / kFragment] =
            source.template fragment<kSide>(row, column);
      }
    }
    return operand;
  }

  template <Side>
  SOLKERN_DEVICE Fragment fragment(int row, int column) const {
    return fragments[row / kFragment][column / kFragment];
  }

  Fragment fragments[kRows / kFragment][(kColumns + kFragment - 1) / kFragment];
};

// Accumulator as an operand, rounded as they are used.
template <DType kType, class Tile>
struct Rounded {
  template <Side>
  SOLKERN_DEVICE Fragment fragment(int row, int column) const {
    return narrow<kType>(tile.block(row, column));
  }

  const Tile& tile;
};

template <DType kType, class Tile>
SOLKERN_DEVICE Rounded<kType, Tile> rounded(const Tile& tile) {
  return {tile};
}

// sums += a·bᵀ, over kDepth columns of each.
template <DType kType, int kDepth, int kRows, int kColumns, class Left, class Right>
SOLKERN_DEVICE void add_product(Accumulator<kRows, kColumns>& sums, const Left& a, const Right& b) {
  SOLKERN_UNROLL
  for (int k = 0; k < kDepth; k += kFragment) {
    Fragment left[kRows / kFragment];
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; row += kFragment) {
      left[row / kFragment] = a.template fragment<Side::left>(row, k);
    }
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kFragment) {
      const Fragment right = b.template fragment<Side::right>(column, k);
      SOLKERN_UNROLL
      for (int row = 0; row < kRows; row += kFragment) {
        if (k + kFragment <= kDepth) {
          multiply_add<kType>(sums, row, column, left[row / kFragment], right);
        } else {
          multiply_add_half<kType>(sums, row, column, left[row / kFragment], right);
        }
      }
    }
  }
}

}  // namespace solkern::cuda
