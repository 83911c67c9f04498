// Brings a tile of tokens from the paged cache into shared memory.
#pragma once

#include "cuda/ptx/bulk_prefetch.cuh"
#include "cuda/tile/float8.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "ops/mla_decode/cuda/page_table.cuh"

namespace solkern::cuda::mla {

// Queries and tokens alike, with the rotary part beside the latent one.
template <int kRows, template <int, int> class Tile = SwizzledTile>
struct LatentRows {
  // Starts the copies, in the block's first kThreads threads. Heads past the last become 0.
  SOLKERN_DEVICE void fetch_queries(const Params& p, int item, int first_head) {
    const auto rows_of = [&](const View<3>& q) {
      return GlobalRows{address_of<uint16_t>(q, item, first_head), q.strides[1],
                        p.heads - first_head};
    };
    latent.template fetch<kThreads>(rows_of(p.q_nope));
    rotary.template fetch<kThreads>(rows_of(p.q_pe));
  }

  Tile<kRows, kLatentSize> latent;
  Tile<kRows, kRotarySize> rotary;
};

// Eight threads copy each token. Looking up its page is a step of its own, so that the index can be
// on its way while the block computes. Columns that a smaller cache lacks become 0.
//
// A thread copies 16 e4m3 numbers to the place of one of the two vectors that they will fill, and
// widens them there when they have come. No other thread is involved, so that needs no barrier.
template <int kTokens, template <int, int> class Tile = SwizzledTile>
class Gather {
  using Rows = LatentRows<kTokens, Tile>;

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
      rows_[i] = {RawIndex::load_if(token < end, p.kv_indices, opaque(piece.item), entry),
                  token < end ? token % p.page_size : kAbsent};
    }
  }

  // Starts to bring the tokens into L2, from sm_90 on. Of each token's threads, the first takes the
  // latent part and the second the rotary one.
  SOLKERN_DEVICE void prefetch(const Params& p) const {
    if (own_column() > kVector) return;
    const bool is_latent = own_column() == 0;
    const int size = is_float8(p) ? 1 : 2;
    SOLKERN_UNROLL
    for (const Row& row : rows_) {
      if (row.slot == kAbsent || !is_fast_page(p, row.page)) continue;
      prefetch_bytes(own_bytes(is_latent ? p.ckv_cache : p.kpe_cache, row, size) - 2 * own_column(),
                     size * (is_latent ? p.latent_size : p.rotary_size));
    }
  }

  // Tokens past the sequence's end become 0, and those of a page that does not exist NaN.
  SOLKERN_DEVICE void start(const Params& p, Rows& tile) const {
    bool is_fast = true;
    for (const Row& row : rows_) is_fast &= is_fast_page(p, row.page);
    if (is_fast && !is_float8(p)) {
      SOLKERN_UNROLL
      for (int i = 0; i < kEach; ++i) {
        copy_vectors(p.ckv_cache, p.latent_size, rows_[i], tile.latent, i * kAtOnce);
        copy_vectors(p.kpe_cache, p.rotary_size, rows_[i], tile.rotary, i * kAtOnce);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < kEach; ++i) {
      Row row = rows_[0];
      SOLKERN_UNROLL
      for (int later = 1; later < kEach; ++later) row = i == later ? rows_[later] : row;
      if (is_fast) {
        copy_float8_vectors(p, row, tile, i * kAtOnce);
      } else {
        copy_elements(p, row, tile, i * kAtOnce);
      }
    }
  }

  // Call it when this thread's copies into the tile have landed.
  template <DType kType>
  static SOLKERN_DEVICE void finish(const Params& p, Rows& tile) {
    if (!is_float8(p)) return;
#pragma unroll 1
    for (int first_row = 0; first_row < kTokens; first_row += kAtOnce) {
      SOLKERN_UNROLL
      for (int column = 0; column <= kLatentSize; column += 2 * kPanel) {
        if (!has_float8_vector(column)) break;
        const uint32_t own = float8_place(tile, first_row, column);
        const uint4 bytes = load_shared(vector_at(own));
        const bool is_odd = float8_place_is_odd();
        const uint2 here = is_odd ? uint2{bytes.z, bytes.w} : uint2{bytes.x, bytes.y};
        const uint2 beside = is_odd ? uint2{bytes.x, bytes.y} : uint2{bytes.z, bytes.w};
        vector_at(own) = widen_float8<kType>(here.x, here.y);
        vector_at(own ^ sizeof(uint4)) = widen_float8<kType>(beside.x, beside.y);
      }
    }
  }

 private:
  static constexpr int kAtOnce = kThreads / 8;
  static constexpr int kEach = kTokens / kAtOnce;
  static constexpr int kPanel = 8 * kVector;
  static constexpr int kAbsent = -1;

  struct Row {
    RawIndex page;
    int slot;  // Within the page.
  };

  // The compiler would otherwise keep every path's addresses in registers through the main loop.
  static SOLKERN_DEVICE unsigned own_thread() { return opaque(threadIdx.x); }
  static SOLKERN_DEVICE int own_row() { return own_thread() / 8; }
  static SOLKERN_DEVICE int own_column() { return own_thread() % 8 * kVector; }

  static SOLKERN_DEVICE uint4& vector_at(uint32_t address) {
    return *static_cast<uint4*>(__cvta_shared_to_generic(address));
  }

  // This thread's first 16 bytes of a row whose elements have `size` bytes.
  static SOLKERN_DEVICE const char* own_bytes(const View<3>& cache, const Row& row, int size) {
    const auto bytes = [&](int index, int axis) {
      return int64_t{index} * (size * static_cast<int>(cache.strides[axis]));
    };
    return static_cast<const char*>(cache.data) + 2 * own_column() + bytes(row.page.low, 0) +
           bytes(row.slot, 1);
  }

  // A cache has all of the tile's columns, or half of them.
  template <int kColumns>
  static SOLKERN_DEVICE void copy_vectors(const View<3>& cache, int columns, const Row& row,
                                          SwizzledTile<kTokens, kColumns>& tile, int first_row) {
    const char* from = own_bytes(cache, row, 2);
    const bool reads = row.slot != kAbsent;
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kPanel) {
      const bool exists = column + kPanel <= kColumns / 2 ||
                          (kColumns == kPanel ? own_column() < columns : columns == kColumns);
      copy_async(tile.address(first_row, column, own_row(), own_column()), from + 2 * column,
                 reads && exists);
    }
  }

  // Eight threads take 128 columns of e4m3, so only four have a part in the rotary ones. The second
  // four use the odd vector of their two, which avoids bank conflicts.
  static SOLKERN_DEVICE bool float8_place_is_odd() { return 2 * own_column() >= kPanel; }
  static SOLKERN_DEVICE bool has_float8_vector(int column) {
    return column < kLatentSize || !float8_place_is_odd();
  }
  // The rotary part lies where one more panel of the latent part would.
  static SOLKERN_DEVICE uint32_t float8_place(Rows& tile, int first_row, int column) {
    const int odd = float8_place_is_odd() ? 1 : 0;
    return tile.latent.address(first_row, column, own_row(),
                               2 * own_column() % kPanel + odd * kVector) +
           odd * sizeof(tile.rotary);
  }

  static SOLKERN_DEVICE void copy_float8_vectors(const Params& p, const Row row, Rows& tile,
                                                 int first_row) {
    const bool reads = row.slot != kAbsent;
    const char* latent = own_bytes(p.ckv_cache, row, 1);
    SOLKERN_UNROLL
    for (int column = 0; column < kLatentSize; column += 2 * kPanel) {
      copy_async(float8_place(tile, first_row, column), latent + column,
                 reads && column < p.latent_size);
    }
    if (!has_float8_vector(kLatentSize)) return;
    copy_async(float8_place(tile, first_row, kLatentSize), own_bytes(p.kpe_cache, row, 1),
               reads && 2 * own_column() < p.rotary_size);
  }

  // For any strides and any page. It is rare, so it is written to be short.
  static SOLKERN_DEVICE void copy_elements(const Params& p, const Row row, Rows& tile,
                                           int first_row) {
    const int64_t page = row.page.value();
    const bool has_page = page >= 0 && page < p.pages;
    const int size = is_float8(p) ? 1 : 2;
#pragma unroll 1
    for (int column = 0; column <= kLatentSize; column += 2 * kPanel / size) {
      if (is_float8(p) && !has_float8_vector(column)) break;
      const bool is_latent = column < kLatentSize;
      const View<3>& cache = is_latent ? p.ckv_cache : p.kpe_cache;
      const int first = column % kLatentSize + 2 * own_column() / size;
      const bool exists =
          row.slot != kAbsent && first < (is_latent ? p.latent_size : p.rotary_size);
      const uint8_t* from =
          static_cast<const uint8_t*>(cache.data) + size * offset_of(cache, page, row.slot, first);
      uint32_t words[4] = {};
      SOLKERN_UNROLL
      for (int i = 0; i < 16; ++i) {
        const uint32_t byte = !exists ? 0 : has_page ? *from : UINT8_MAX;  // All ones is NaN.
        words[i / 4] |= byte << i % 4 * 8;
        from += size == 1 ? cache.strides[2] : i % 2 == 0 ? 1 : 2 * cache.strides[2] - 1;
      }
      vector_at(is_float8(p) ? float8_place(tile, first_row, column)
                             : tile.latent.address(first_row, column, own_row(), own_column())) = {
          words[0], words[1], words[2], words[3]};
    }
  }

  Row rows_[kEach];
};

}  // namespace solkern::cuda::mla
