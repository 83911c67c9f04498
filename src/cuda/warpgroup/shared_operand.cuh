// Swizzled tiles as operands that the tensor cores read from shared memory themselves.
#pragma once

#include "cuda/tile/shared_tiles.cuh"

namespace solkern::cuda {

// The hardware swizzles by address, and SwizzledTile by row. The two agree from such a boundary on.
inline constexpr int kSwizzleAlignment = 1024;

// A tile for TMA and for warpgroups' products. Warps may use it like any other SwizzledTile.
template <int kRows, int kColumns>
struct alignas(kSwizzleAlignment) AlignedTile : SwizzledTile<kRows, kColumns> {
  static constexpr int kHeight = kRows;
};

// The fields that the matrix descriptors of wgmma and tcgen05 have in common. They count in units
// of 16 bytes.
template <class Operand>
struct SharedOperand;

template <class Tile, bool kTransposes>
struct SharedOperand<TileOperand<Tile, kTransposes>> {
  static_assert(alignof(Tile) == kSwizzleAlignment);
  static constexpr bool kIsTransposed = kTransposes;
  static constexpr int kSwizzleBytes = Tile::kPanel * sizeof(uint16_t);

  // For the 16 columns of the operand from column k on. `format` is the descriptor's high word,
  // less its stride. The corner of a transposed operand must start a panel, unless it ends in that
  // panel.
  static SOLKERN_DEVICE uint64_t descriptor(const TileOperand<Tile, kTransposes>& operand, int k,
                                            uint32_t format) {
    constexpr uint32_t kUnit = 16;
    constexpr uint32_t kToNextRows = 8 * kSwizzleBytes / kUnit;
    constexpr uint32_t kToNextPanel = kTransposes ? Tile::kHeight * kSwizzleBytes / kUnit : 1;
    // In a cluster, an address also has its block's rank in the bits above these.
    constexpr uint32_t kInBlock = (1 << 18) - 1;
    const uint32_t row = operand.first_row + (kTransposes ? k : 0);
    const uint32_t column = operand.first_column + (kTransposes ? 0 : k);
    const uint32_t vector = (column / Tile::kPanel * Tile::kHeight + row) * Tile::kVectorsInRow +
                            column % Tile::kPanel / kVector;
    const uint32_t start =
        (shared_address(&operand.tile) & kInBlock) / kUnit + (kToNextPanel << 16);
    return uint64_t{format | kToNextRows} << 32 | (start + vector);
  }
};

}  // namespace solkern::cuda
