// What the delta rule and the SSD scan share: finding a sequence, and its state's way to and from
// registers.
#pragma once

#include "cuda/ptx/predicated_store.cuh"
#include "cuda/tile/register_tiles.cuh"
#include "cuda/tile/sequence_slots.cuh"

namespace solkern::cuda {

// The place of a block of 16×16 among those that are not above the diagonal.
constexpr int lower_block(int row, int column) { return row * (row + 1) / 2 + column; }

struct TokenRange {
  // Boundaries outside the tokens give an empty sequence. finish_packed_output then shows the
  // fault.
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

// Where a warp's 16 rows of a state lie in memory, in any floating-point dtype. The stored state
// may have fewer rows and columns than the tile.
template <int kColumns>
class StoredState {
 public:
  using Tile = Accumulator<kFragment, kColumns>;

  // `states` is [slots, heads, rows, columns].
  SOLKERN_DEVICE StoredState(const View<4>& states, int64_t slot, unsigned head, int first_row,
                             int rows, int columns)
      : states_(states),
        offset_(offset_of(states, slot, head, first_row + lane_row(), lane_column())),
        rows_(rows - first_row - lane_row()),
        columns_(columns) {}

  SOLKERN_DEVICE void load(Tile& tile) const {
    if (states_.dtype != DType::float32) {
      for_pairs<uint16_t>(
          tile, [&](float* own, int, int present, const uint16_t* at, int64_t step) {
            own[0] = __uint_as_float(load_global_if<uint16_t>(present > 0, at));
            own[1] = __uint_as_float(load_global_if<uint16_t>(present > 1, at + step));
          });
      tile.for_each(
          [&](float& own, Place) { own = unpack(__float_as_uint(own), states_.dtype).x; });
    } else if (has_pairs()) {
      for_pairs<float>(tile, [](float* own, int, int present, const float* at, int64_t) {
        const uint2 pair = load_global_if<uint2>(present > 0, at);
        own[0] = __uint_as_float(pair.x), own[1] = __uint_as_float(pair.y);
      });
    } else {
      for_pairs<float>(tile, [](float* own, int, int present, const float* at, int64_t step) {
        own[0] = __uint_as_float(load_global_if<uint32_t>(present > 0, at));
        own[1] = __uint_as_float(load_global_if<uint32_t>(present > 1, at + step));
      });
    }
  }

  // Each row times its factor.
  SOLKERN_DEVICE void store(Tile& tile,
                            RowValues<kFragment> factors = RowValues<kFragment>::all(1)) const {
    if (states_.dtype != DType::float32) {
      for_pairs<uint16_t>(tile, [&](const float* own, int slot, int present, uint16_t* at,
                                    int64_t step) {
        const uint32_t pair = pack(factors[slot] * own[0], factors[slot] * own[1], states_.dtype);
        store_global_if(present > 0, at, static_cast<uint16_t>(pair));
        store_global_if(present > 1, at + step, static_cast<uint16_t>(pair >> 16));
      });
    } else if (has_pairs()) {
      for_pairs<float>(tile, [&](const float* own, int slot, int present, float* at, int64_t) {
        store_global_if(present > 0, at, float2{factors[slot] * own[0], factors[slot] * own[1]});
      });
    } else {
      for_pairs<float>(tile, [&](const float* own, int slot, int present, float* at, int64_t step) {
        store_global_if(present > 0, at, factors[slot] * own[0]);
        store_global_if(present > 1, at + step, factors[slot] * own[1]);
      });
    }
  }

 private:
  // Whether a lane's two neighbouring columns are one aligned access, so that four lanes fill a
  // sector.
  SOLKERN_DEVICE bool has_pairs() const {
    const int64_t* strides = states_.strides;
    const auto first =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(states_.data) / sizeof(float));
    return strides[3] == 1 && ((first | strides[0] | strides[1] | strides[2] | columns_) & 1) == 0;
  }

  // Calls visit(the pair in the tile, its slot of rows, how many columns from its first on are
  // stored, the first one's address, the step to the second).
  template <class T, class Visitor>
  SOLKERN_DEVICE void for_pairs(Tile& tile, Visitor visit) const {
    const int64_t step = states_.strides[3];
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      const int present = opaque(8 * slot < rows_ ? columns_ - lane_column() : 0);
      T* at = static_cast<T*>(states_.data) + offset_ + 8 * slot * states_.strides[2];
      SOLKERN_UNROLL
      for (int column = 0; column < kColumns; column += 8, at += 8 * step) {
        visit(tile.pair(slot, column / 8), slot, present - column, at, step);
      }
    }
  }

  const View<4>& states_;
  int64_t offset_;  // Of this lane's first element.
  int rows_;        // From this lane's first.
  int columns_;
};

// Fills a warp's 16 columns of a 16-bit output, for the tokens of a sequence that is not computed.
SOLKERN_DEVICE void fill_output(const View<4>& output, const TokenRange& tokens, unsigned head,
                                int first_column, float value) {
  const uint32_t word = pack(value, value, output.dtype);
#pragma unroll 1
  for (int64_t token = lane_index() / 2; token < tokens.length; token += kWarpSize / 2) {
    uint16_t* row =
        address_of<uint16_t>(output, tokens.item, tokens.start + token, head) + first_column;
    reinterpret_cast<uint4*>(row)[lane_index() % 2] = {word, word, word, word};
  }
}

}  // namespace solkern::cuda
