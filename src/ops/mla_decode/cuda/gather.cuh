// Brings a tile of tokens from the paged cache into shared memory.
#pragma once

#include "cuda/tile/shared_tiles.cuh"
#include "ops/mla_decode/cuda/page_table.cuh"

namespace solkern::cuda::mla {

// Queries and tokens alike, with the rotary part beside the latent one.
template <int kRows>
struct LatentRows {
  SwizzledTile<kRows, kLatentSize> latent;
  SwizzledTile<kRows, kRotarySize> rotary;
};

// Eight threads copy each token. Looking up its page is a step of its own, so that the index can be
// on its way while the block computes.
template <int kTokens>
class Gather {
 public:
  Gather() = default;

  // Tiles past the piece's end have no tokens.
  SOLKERN_DEVICE Gather(const Params& p, const Piece& piece, int tile) {
    const int end = min(piece.sequence.tokens, piece.end_tile * kTokens);
    SOLKERN_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int token = tile * kTokens + i * kAtOnce + own_row();
      const unsigned entry =
          piece.sequence.first_entry + static_cast<unsigned>(token / p.page_size);
      rows_[i] = {RawIndex::load_if(token < end, p.kv_indices, entry),
                  token < end ? token % p.page_size : kAbsent};
    }
  }

  // Tokens past the sequence's end become 0, and those of a page that does not exist NaN.
  SOLKERN_DEVICE void start(const Params& p, LatentRows<kTokens>& tile) const {
    bool is_fast = true;
    for (const Row& row : rows_) is_fast &= row.page.high == 0 && row.page.low < p.fast_pages;
    if (is_fast) {
      SOLKERN_UNROLL
      for (int i = 0; i < kEach; ++i) {
        copy_vectors(p.ckv_cache, rows_[i], tile.latent, i * kAtOnce);
        copy_vectors(p.kpe_cache, rows_[i], tile.rotary, i * kAtOnce);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < kEach; ++i) {
      copy_elements(p, i == 0 ? rows_[0] : rows_[kEach - 1], tile, i * kAtOnce);
    }
  }

 private:
  static constexpr int kAtOnce = kThreads / 8;
  static constexpr int kEach = kTokens / kAtOnce;
  static_assert(kEach <= 2);
  static constexpr int kPanel = 8 * kVector;
  static constexpr int kAbsent = -1;

  struct Row {
    RawIndex page;
    int slot;  // Within the page.
  };

  static SOLKERN_DEVICE int own_row() { return threadIdx.x / 8; }
  static SOLKERN_DEVICE int own_column() { return threadIdx.x % 8 * kVector; }

  template <int kColumns>
  static SOLKERN_DEVICE void copy_vectors(const View<3>& cache, const Row& row,
                                          SwizzledTile<kTokens, kColumns>& tile, int first_row) {
    const auto bytes = [&](int index, int axis) {
      return int64_t{index} * (2 * static_cast<int>(cache.strides[axis]));
    };
    const char* from = static_cast<const char*>(cache.data) + 2 * own_column() +
                       bytes(row.page.low, 0) + bytes(row.slot, 1);
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kPanel) {
      copy_async(tile.address(first_row, column, own_row(), own_column()), from + 2 * column,
                 row.slot != kAbsent);
    }
  }

  // For any strides and any page. It is rare, so it is written to be short.
  static SOLKERN_DEVICE void copy_elements(const Params& p, const Row row,
                                           LatentRows<kTokens>& tile, int first_row) {
    const int64_t page = row.page.value();
    const bool reads = row.slot != kAbsent && page >= 0 && page < p.pages;
    const uint32_t otherwise = row.slot != kAbsent ? UINT16_MAX : 0;
#pragma unroll 1
    for (int column = 0; column <= kLatentSize; column += kPanel) {
      const View<3>& cache = column < kLatentSize ? p.ckv_cache : p.kpe_cache;
      const uint16_t* from =
          address_of<uint16_t>(cache, page, row.slot, column % kLatentSize + own_column());
      uint32_t pairs[kVector / 2] = {};
      SOLKERN_UNROLL
      for (int i = 0; i < kVector; ++i, from += cache.strides[2]) {
        pairs[i / 2] |= (reads ? *from : otherwise) << i % 2 * 16;
      }
      // The rotary part lies where one more panel of the latent part would.
      const uint32_t to = tile.latent.address(first_row, column, own_row(), own_column());
      *static_cast<uint4*>(__cvta_shared_to_generic(to)) = {pairs[0], pairs[1], pairs[2], pairs[3]};
    }
  }

  Row rows_[kEach];
};

}  // namespace solkern::cuda::mla
