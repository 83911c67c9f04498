// Brings a tile of tokens from the paged cache into shared memory.
#pragma once

#include "cuda/ptx/cp_async.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "ops/mla_decode/cuda/shares.cuh"

namespace solkern::cuda {

inline constexpr int kLatentSize = 512;
inline constexpr int kRotarySize = 64;
inline constexpr int kMlaThreads = 128;

// Queries and tokens alike, with the rotary part beside the latent one.
template <int kRows>
struct LatentRows {
  SwizzledTile<kRows, kLatentSize> latent;
  SwizzledTile<kRows, kRotarySize> rotary;
};

// Eight threads copy each token. Looking its page up is a step of its own, so that the index can be
// on its way while the block computes.
template <int kTokens>
class Gather {
 public:
  Gather() = default;

  // Tiles past the piece's end have no tokens.
  SOLKERN_DEVICE Gather(const MlaKernelParams& p, const Piece& piece, int tile)
      : is_needed_(tile < piece.end_tile) {
    SOLKERN_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int token = tile * kTokens + i * kAtOnce + own_row();
      slots_[i] = is_needed_ && token < piece.sequence.tokens ? token % p.page_size : kNone;
      pages_[i] = slots_[i] != kNone
                      ? load_index(p.kv_indices, piece.sequence.first_entry + token / p.page_size)
                      : 0;
    }
  }

  // Tokens past the sequence's end become 0, and those of a page that does not exist NaN.
  SOLKERN_DEVICE void start(const MlaKernelParams& p, LatentRows<kTokens>& rows) const {
    SOLKERN_UNROLL
    for (int i = 0; i < kEach && is_needed_; ++i) {
      copy_row(p, p.ckv_cache, rows.latent, i);
      copy_row(p, p.kpe_cache, rows.rotary, i);
    }
    commit_copies();
  }

 private:
  static constexpr int kAtOnce = kMlaThreads / 8;
  static constexpr int kEach = kTokens / kAtOnce;
  static constexpr int kNone = -1;

  static SOLKERN_DEVICE int own_row() { return thread_index() / 8; }

  template <int kColumns>
  SOLKERN_DEVICE void copy_row(const MlaKernelParams& p, const View<3>& cache,
                               SwizzledTile<kTokens, kColumns>& tile, int i) const {
    const int own_column = thread_index() % 8 * kVector;
    const bool is_present = slots_[i] != kNone;
    const bool exists = pages_[i] >= 0 && pages_[i] < p.pages;
    const uint16_t* from = address_of<uint16_t>(cache, pages_[i], slots_[i], own_column);
    const auto to = [&](int column) {
      return tile.address(i * kAtOnce, column, own_row(), own_column);
    };
    if (p.has_aligned_cache && exists) {
      SOLKERN_UNROLL
      for (int column = 0; column < kColumns; column += 64) {
        copy_async(to(column), from + column, is_present);
      }
      return;
    }
#pragma unroll 1
    for (int column = 0; column < kColumns; column += 64) {
      const auto element = [&](int e) -> uint32_t {
        if (!is_present) return 0;
        return exists ? from[(column + e) * cache.strides[2]] : UINT16_MAX;
      };
      const auto pair = [&](int e) { return element(e) | element(e + 1) << 16; };
      *static_cast<uint4*>(__cvta_shared_to_generic(to(column))) = {pair(0), pair(2), pair(4),
                                                                    pair(6)};
    }
  }

  int64_t pages_[kEach];
  int slots_[kEach];  // Within the page.
  bool is_needed_;
};

}  // namespace solkern::cuda
