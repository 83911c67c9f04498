// The warpgroup that walks the block's share, and brings its queries and tokens to shared memory.
//
// A whole tile of good pages comes by TMA if the pages are a multiple of 16 tokens. Any other tile
// is gathered row by row, which zeroes the rows past the sequence's end: their weight of 0 would
// not hide a NaN. While a tile waits for its stage, it is already on its way to L2.
#pragma once

#include "ops/mla_decode/cuda/warpgroups/block.cuh"

namespace solkern::cuda::mla::warpgroups {

inline constexpr int kFewestBoxRows = kTokens / kWarpgroupWarps;

// A tile as boxes for TMA, of which each warp copies at most one.
class Boxes {
 public:
  // Every warp looks up all the pages, so that they agree on exist() without a barrier.
  SOLKERN_DEVICE Boxes(const BlockParams& p, const Piece& piece, int tile)
      : p_(p), row_(uniform_warp_index() * p.box_rows) {
    if (p.box_rows == 0 || (tile + 1) * kTokens > piece.sequence.tokens) return;
    const int token = tile * kTokens + lane_index() * p.box_rows % kTokens;
    const RawIndex page =
        RawIndex::load(p.kv_indices, piece.item, piece.sequence.first_entry + token / p.page_size);
    exist_ = __all_sync(kAllLanes, is_fast_page(p, page));
    page_ = __shfl_sync(kAllLanes, page.low, warp_index());
    slot_ = __shfl_sync(kAllLanes, token % p.page_size, warp_index());
  }

  SOLKERN_DEVICE bool exist() const { return exist_; }

  SOLKERN_DEVICE void prefetch() const {
    if (row_ >= kTokens || !is_elected()) return;
    constexpr int kPanel = SwizzledTile<kTokens, kLatentSize>::kPanel;
#pragma unroll 1
    for (int column = 0; column < p_.latent_size; column += kPanel)
      prefetch_box(p_.ckv_map, column, slot_, page_);
    prefetch_box(p_.kpe_map, 0, slot_, page_);
  }

  // This is the warp's one arrival at the ring.
  SOLKERN_DEVICE void start(Shared::Rows& tile, Ring<kStages>& ring, uint32_t item) const {
    if (row_ >= kTokens) return ring.mark_filled(item);
    __syncwarp();
    if (!is_elected()) return;
    uint64_t* barrier = ring.expect_bytes(item, p_.box_rows * (sizeof(tile) / kTokens));
    rows_of(tile.latent, row_).fetch(p_.ckv_map, barrier, 0, slot_, page_);
    rows_of(tile.rotary, row_).fetch(p_.kpe_map, barrier, 0, slot_, page_);
  }

 private:
  const BlockParams& p_;
  int row_;  // The first of this warp's box.
  int page_ = 0;
  int slot_ = 0;
  bool exist_ = false;
};

// It is the block's first warpgroup, as Gather needs.
template <DType kType>
class Loader {
 public:
  SOLKERN_DEVICE explicit Loader(const BlockParams& p) : p_(p) {}

  SOLKERN_DEVICE void run() {
    prefetch_page_table(p_);
    Share<kTokens> share(p_, own_part(p_));
    share.for_each_piece(shared().progress[warp_index()],
                         [&](const Piece& piece, int parts) { load_piece(piece, parts); });
    take_stage({.index = TileNote::kNoMore});
    shared().token_ring.mark_filled(tiles_);
    commit_copies();
    wait_for_copies<0>();
  }

 private:
  // An empty sequence is one tile with no tokens.
  SOLKERN_DEVICE void load_piece(const Piece& piece, int parts) {
    const Destination destination = destination_of(
        p_, piece, own_part(p_), parts, first_head_of_block(p_) == 0 && thread_index() == 0);
    int tile = piece.first_tile;
    do {
      load_tile(piece, tile,
                {.index = tile - piece.first_tile,
                 .tokens = piece.sequence.tokens - tile * kTokens,
                 .destination = destination,
                 .ends_piece = tile + 1 >= piece.end_tile,
                 .is_valid = piece.sequence.is_valid});
      // The piece before needs its queries until its last tile, so they are free later than a
      // stage.
      if (tile == piece.first_tile) load_queries(piece.item);
    } while (++tile < piece.end_tile);
  }

  SOLKERN_DEVICE void load_tile(const Piece& piece, int tile, const TileNote& note) {
    Ring<kStages>& ring = shared().token_ring;
    if (const Boxes boxes(p_, piece, tile); boxes.exist()) {
      if (p_.prefetches) boxes.prefetch();
      boxes.start(take_stage(note), ring, tiles_);
    } else {
      const Gather<kTokens, AlignedTile> gather(p_, piece, tile);
      if (p_.prefetches) gather.prefetch(p_);
      Shared::Rows& stage = take_stage(note);
      gather.start(p_, stage);
      if (is_float8(p_)) {
        commit_copies();
        wait_for_copies<0>();
        gather.template finish<kType>(p_, stage);
      }
      ring.mark_filled_after_copies(tiles_);
    }
    __syncwarp();
    ++tiles_;
  }

  SOLKERN_DEVICE Shared::Rows& take_stage(const TileNote& note) const {
    shared().token_ring.wait_until_free(tiles_);
    const uint32_t stage = Ring<kStages>::stage(tiles_);
    if (thread_index() == 0) shared().notes[stage] = note;
    return shared().tokens[stage];
  }

  SOLKERN_DEVICE void load_queries(int item) {
    shared().query_ring.wait_until_free(pieces_);
    shared().queries.fetch_queries(p_, item, opaque(first_head_of_block(p_)));
    shared().query_ring.mark_filled_after_copies(pieces_++);
  }

  const BlockParams& p_;
  uint32_t tiles_ = 0;  // Those that it has loaded.
  uint32_t pieces_ = 0;
};

}  // namespace solkern::cuda::mla::warpgroups
