// The warpgroup of warpgroups.cu that forms C·Bᵀ once for a chunk, and from it each panel's scores
// (C·Bᵀ ∘ D)·diag(dt). Each warp has a band of 16 rows. The blocks right of the diagonal are zero,
// and are written only once.
#pragma once

#include "ops/ssd_scan/cuda/block.cuh"

namespace solkern::cuda::scan {

// TMA brings whole tiles. What follows a short chunk may be NaN, which a factor of 0 would keep.
template <class Tile>
SOLKERN_DEVICE void clear_rows_from(Tile& tile, int first_row) {
  auto* vectors = reinterpret_cast<uint4*>(tile.elements);
#pragma unroll 1
  for (unsigned i = threadIdx.x % kWarpgroupThreads; i < sizeof(tile) / sizeof(uint4);
       i += kWarpgroupThreads) {
    if (static_cast<int>(i / Tile::kVectorsInRow % Tile::kHeight) >= first_row) vectors[i] = {};
  }
}

// With code for each band, the compiler can overlap its blocks, and masks only the last.
template <int kRow = 0>
SOLKERN_DEVICE void write_band(AlignedTile<kChunk, kChunk>& to,
                               const Accumulator<kFragment, kChunk>& gram,
                               const ChunkFactors& factors, int row) {
  if constexpr (kRow + kFragment < kChunk) {
    if (row > kRow) return write_band<kRow + kFragment>(to, gram, factors, row);
  }
  SOLKERN_UNROLL
  for (int column = 0; column <= kRow; column += kFragment) {
    FloatFragment scores = gram.block(0, column);
    scores.scale_columns(factors.dt + column);
    scores = factors.decay.apply(scores, kRow, column);
    put<kFragment>(to, kRow, column, rounded<kType>(scores));
  }
}

template <class B>
SOLKERN_DEVICE void run_score_group(Warpgroup& group) {
  B& block = B::get();
  const int row = uniform_warp_index() % kWarpgroupWarps * kFragment;
  Sums<kChunk> sums(group.place(B::kGramPlace));
  for (auto& of_stage : block.all_scores) {
    for (auto& scores : of_stage) clear_rows_from(scores, 0);
  }
  group.publish();

  block.for_each_chunk(block.inputs, [&](uint32_t item, int length) {
    typename B::Stage& tiles = block.tiles(item);
    if (length < kChunk) {
      clear_rows_from(tiles.b, length);
      for (int i = 0; i < B::kPanels; ++i) clear_rows_from(tiles.panels[i], length);
      group.publish();
    }
    group.start(set_to_product<kType, B::kStateSize>(sums, from(tiles.c), from(tiles.b)));
    group.wait(sums);
    const Accumulator<kFragment, kChunk> gram = sums.read();

#pragma unroll 1
    for (int panel = 0; panel < B::kPanels; ++panel) {
      block.scored[panel].wait_until_free(item);
      write_band(block.scores(item, panel), gram, block.factors(item, panel), row);
      fence_for_async_readers();
      block.scored[panel].mark_filled(item);
    }
  });
}

}  // namespace solkern::cuda::scan
