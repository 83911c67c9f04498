// Tiles of 16-bit elements in shared memory, laid out so that neither filling them nor loading
// fragments from them meets a bank conflict.
#pragma once

#include "cuda/ptx/cluster.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/memory.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// Rows of 16-bit elements in global memory, aligned to 16 bytes. What lies past their extent reads
// as zero.
struct GlobalRows {
  const uint16_t* data;
  int64_t stride;
  int rows;
  int columns = INT32_MAX;
};

// Part of a tile, or of its transpose, as an operand.
template <class Tile, bool kIsTransposed>
struct TileOperand {
  // The squares are loaded in the order in which mma wants that side's registers.
  template <Side kSide>
  SOLKERN_DEVICE Fragment fragment(int row, int column) const {
    const int tile_row = first_row + (kIsTransposed ? column : row);
    const int tile_column = first_column + (kIsTransposed ? row : column);
    const int square = lane_index() / 8;
    if (Tile::kWidth % kFragment != 0 && tile_column + kFragment > Tile::kWidth) {
      const uint2 r = ldmatrix_x2<kIsTransposed>(
          tile.address(tile_row, tile_column, lane_index() % kFragment, 0));
      return kIsTransposed ? Fragment{{{r.x, r.y}, {}}} : Fragment{{{r.x, 0}, {r.y, 0}}};
    }
    constexpr bool kGoesDownFirst = (kSide == Side::left) != kIsTransposed;
    const int down = kGoesDownFirst ? square % 2 : square / 2;
    const int across = kGoesDownFirst ? square / 2 : square % 2;
    const uint4 r = ldmatrix_x4<kIsTransposed>(
        tile.address(tile_row, tile_column, 8 * down + lane_index() % 8, 8 * across));
    return kSide == Side::left ? Fragment{{{r.x, r.z}, {r.y, r.w}}}
                               : Fragment{{{r.x, r.y}, {r.z, r.w}}};
  }

  const Tile& tile;
  int first_row;
  int first_column;
};

// The tile from this corner on, whose coordinates are multiples of 16.
template <class Tile>
SOLKERN_DEVICE TileOperand<Tile, false> from(const Tile& tile, int row = 0, int column = 0) {
  return {tile, row, column};
}

template <class Tile>
SOLKERN_DEVICE TileOperand<Tile, true> transposed(const Tile& tile, int row = 0, int column = 0) {
  return {tile, row, column};
}

// A row, as a multiple of 8 that is the same for all threads and this thread's distance from it.
struct RowPlace {
  unsigned corner;
  unsigned row;
};

// Panels of 64 columns (or one of 32), each with its rows one after another. A row's vectors are
// permuted by its number, so that eight rows' vectors of one column lie in different banks.
template <int kRows, int kColumns>
struct SwizzledTile {
  static constexpr int kWidth = kColumns;
  static constexpr unsigned kPanel = kColumns < 64 ? kColumns : 64;
  static constexpr unsigned kVectorsInRow = kPanel / kVector;
  static_assert(kColumns % kPanel == 0 && kPanel % 32 == 0 && kRows % 8 == 0);

  // Of the element at a corner + (row, column). The corner's row is a multiple of 8, and its column
  // has no bit in common with `column`. A lane's part is then computed once for all corners.
  SOLKERN_DEVICE uint32_t address(unsigned corner_row, unsigned corner_column, unsigned row,
                                  unsigned column) const {
    const unsigned swizzle = row / (8 / kVectorsInRow) % kVectorsInRow * kVector;
    const unsigned of_lane = 2 * (row * kPanel + (column ^ swizzle));
    return shared_address(elements) + (of_lane ^ 2 * (corner_column % kPanel)) +
           2 * kPanel * (corner_row + corner_column / kPanel * kRows);
  }

  // Starts to copy kCount rows, of which row corner + r goes to place(corner, r).
  template <int kThreads, int kCount, class Placement>
  SOLKERN_DEVICE void fetch(const GlobalRows& source, Placement place) {
    constexpr int kRowsAtOnce = kThreads / kVectorsInRow;
    static_assert(kCount % kRowsAtOnce == 0);
    const int own_row = thread_index() / kVectorsInRow;
    const int own_column = thread_index() % kVectorsInRow * kVector;
    const uint16_t* next = source.data + own_row * source.stride + own_column;
    SOLKERN_UNROLL
    for (int row = 0; row < kCount; row += kRowsAtOnce, next += kRowsAtOnce * source.stride) {
      const RowPlace to = place(row, own_row);
      SOLKERN_UNROLL
      for (int column = 0; column < kColumns; column += kPanel) {
        copy_async(address(to.corner, column, to.row, own_column), next + column,
                   own_row < source.rows - row && own_column < source.columns - column);
      }
    }
  }

  template <int kThreads>
  SOLKERN_DEVICE void fetch(const GlobalRows& source) {
    fetch<kThreads, kRows>(source, [](unsigned corner, unsigned row) {
      return RowPlace{corner, row};
    });
  }

  alignas(128) uint16_t elements[kRows * kColumns];
};

// Strips of 8 columns, each with its rows one after another, for widths that are no power of two.
// In global memory, strips keep whole sectors in use even where a row is only 48 bytes.
template <int kRows, int kColumns>
struct StripTile {
  static constexpr int kWidth = kColumns;
  static_assert(kColumns % kVector == 0);

  SOLKERN_DEVICE uint32_t address(unsigned corner_row, unsigned corner_column, unsigned row,
                                  unsigned column) const {
    return shared_address(elements) + 2 * (column * kRows + row * kVector) +
           2 * (corner_column * kRows + corner_row * kVector);
  }

  // Starts to copy from strips that are source.stride elements apart.
  template <int kThreads>
  SOLKERN_DEVICE void fetch(const GlobalRows& source) {
    constexpr unsigned kVectors = kRows * kColumns / kVector;
    SOLKERN_UNROLL
    for (unsigned first = 0; first < kVectors; first += kThreads) {
      const unsigned vector = first + threadIdx.x;
      if (first + kThreads > kVectors && vector >= kVectors) break;
      const int row = vector % kRows;
      const int strip = vector / kRows;
      copy_async(shared_address(elements + vector * kVector),
                 source.data + strip * source.stride + row * kVector,
                 row < source.rows && strip * kVector < source.columns);
    }
  }

  alignas(128) uint16_t elements[kRows * kColumns];
};

// Register tiles in memory, each lane's part as 16-byte pieces that lie beside other lanes'.
template <class Tile>
struct StoredFragments {
  static constexpr int kPieces = sizeof(Tile) / sizeof(uint4);

  SOLKERN_DEVICE void store(const Tile& tile) {
    SOLKERN_UNROLL
    for (int i = 0; i < kPieces; ++i) {
      pieces[i][lane_index()] = reinterpret_cast<const uint4*>(&tile)[i];
    }
  }

  // Only from shared memory: this block's, or that of the one with this rank in the cluster.
  template <class... Rank>
  SOLKERN_DEVICE Tile load(Rank... rank) const {
    Tile tile;
    SOLKERN_UNROLL
    for (int i = 0; i < kPieces; ++i)
      reinterpret_cast<uint4*>(&tile)[i] = load_shared(pieces[i][lane_index()], rank...);
    return tile;
  }

  uint4 pieces[kPieces][kWarpSize];
};

}  // namespace solkern::cuda
