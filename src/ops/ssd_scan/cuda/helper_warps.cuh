// The warps of warpgroups.cu that multiply nothing: one fetches, one stores, and one for each panel
// works out its factors.
#pragma once

#include "ops/ssd_scan/cuda/block.cuh"

namespace solkern::cuda::scan {

template <class B>
SOLKERN_DEVICE void fetch_tiles(const WarpgroupParams& p, const Chunk& chunk, uint32_t item) {
  B& block = B::get();
  typename B::Stage& to = block.tiles(item);
  const bool gates = B::kMayGate && p.z.data != nullptr;
  const auto token = static_cast<int>(chunk.start);
  const auto batch_item = static_cast<int>(block.task.tokens.item);
  block.chunk(item) = chunk;
  uint64_t* barrier =
      block.inputs.expect_bytes(item, (B::kHasOutputs ? 2 : 1) * sizeof(to.b) +
                                          (B::kPanels + (gates ? 1 : 0)) * sizeof(PanelTile));

  const Panel first = Panel::of_block<B::kPanels>(p, 0);
  const int group = first.head / p.heads_in_group;
  if (B::kHasOutputs && p.is_in_cluster) {
    const bool takes_b = blockIdx.x % kBlocksInCluster == 0;
    rows_of(takes_b ? to.b : to.c)
        .template fetch_for_cluster<kBlocksInCluster>(takes_b ? p.b_map : p.c_map, barrier, 0,
                                                      group, token, batch_item);
  } else {
    rows_of(to.b).fetch(p.b_map, barrier, 0, group, token, batch_item);
    if (B::kHasOutputs) rows_of(to.c).fetch(p.c_map, barrier, 0, group, token, batch_item);
  }
  // The pass that writes the outputs is the last to read x.
  constexpr Caching kCaching = B::kHasOutputs ? Caching::EVICT_FIRST : Caching::EVICT_NORMAL;
  const auto fetch_panel = [&](PanelTile& tile, const TensorMap& map, Panel panel) {
    rows_of(tile).template fetch<kCaching>(map, barrier, panel.column, static_cast<int>(panel.head),
                                           token, batch_item);
  };
  SOLKERN_UNROLL
  for (int i = 0; i < B::kPanels; ++i)
    fetch_panel(to.panels[i], p.x_map, Panel::of_block<B::kPanels>(p, i));
  if (gates) fetch_panel(to.z(), p.z_map, first);
}

template <class B>
SOLKERN_DEVICE void run_fetch_warp(const WarpgroupParams& p) {
  B& block = B::get();
  ChunkCutter chunks(p, block.task.tokens);
  uint32_t item = 0;
  for (Chunk chunk = chunks.next(); chunk.length > 0; chunk = chunks.next(), ++item) {
    // This warp can run further ahead than those that read dt.
#pragma unroll 1
    for (int token = lane_index(); token < chunk.length; token += kWarpSize) {
      prefetch(p.dt, block.task.tokens.item, chunk.start + token,
               Panel::of_block<B::kPanels>(p, 0).head);
    }
    block.inputs.wait_until_free(item);
    if (is_elected()) fetch_tiles<B>(p, chunk, item);
    __syncwarp();
  }
  // The block must last until its neighbour has signalled it for the last time.
  for (int i = 0; p.is_in_cluster && i < B::kStages; ++i) block.inputs.wait_until_free(item + i);
}

template <class B>
SOLKERN_DEVICE void run_factor_warp(const WarpgroupParams& p, int index) {
  B& block = B::get();
  const Panel panel = Panel::of_block<B::kPanels>(p, index);
  ChunkCutter chunks(p, block.task.tokens);
  Chunk chunk = chunks.next();
  RawSteps steps(p, block.task.tokens.item, chunk, panel.head);
  const RawFloat raw_a = RawFloat::load(p.a, panel.head);
  const RawFloat raw_bias = RawFloat::load_if(p.dt_bias.data != nullptr, p.dt_bias, panel.head);
  const float a = raw_a.value();
  const float dt_bias = raw_bias.value();

  float log_decay = 0;
  for (uint32_t item = 0; chunk.length > 0; ++item) {
    const int length = chunk.length;
    const RawSteps own = steps;
    chunk = chunks.next();
    steps = RawSteps(p, block.task.tokens.item, chunk, panel.head);
    block.inputs.wait_until_free(item);
    PanelFactors& factors = block.factors(item, index);
    factors.fill(p, own, length, a, dt_bias);
    factors.split_weights();
    log_decay += factors.log_decay();
    block.inputs.mark_filled(item);
  }
  if (!B::kHasOutputs && panel.column == 0 && lane_index() == 0)
    log_decay_of(p, block.task.place, panel.head) = log_decay;
}

// TMA would also write the rows after a short chunk, which belong to another sequence.
SOLKERN_DEVICE void store_some_rows(const PanelTile& tile, uint16_t* to, int64_t stride, int rows) {
  const int column = lane_index() % PanelTile::kVectorsInRow * kVector;
#pragma unroll 1
  for (int row = lane_index() / PanelTile::kVectorsInRow; row < rows;
       row += kWarpSize / PanelTile::kVectorsInRow) {
    store_global(to + row * stride + column, load_shared_vector(tile.address(0, 0, row, column)));
  }
}

template <class B>
SOLKERN_DEVICE void run_store_warp(const WarpgroupParams& p) {
  B& block = B::get();
  block.for_each_chunk(block.outputs, [&](uint32_t item, int length) {
    const auto token = static_cast<int>(block.chunk(item).start);
    const auto batch_item = static_cast<int>(block.task.tokens.item);
    SOLKERN_UNROLL
    for (int i = 0; i < B::kPanels; ++i) {
      const Panel panel = Panel::of_block<B::kPanels>(p, i);
      PanelTile& y = block.tiles(item).panels[i];
      if (length < kChunk || !p.maps_output) {
        store_some_rows(
            y, address_of<uint16_t>(p.output, batch_item, token, panel.head) + panel.column,
            p.output.strides[1], length);
      } else if (is_elected()) {
        rows_of(y).store(p.output_map, panel.column, static_cast<int>(panel.head), token,
                         batch_item);
      }
    }
    wait_for_stores();
    if (p.is_in_cluster) {
      block.inputs.template release_in_cluster<kBlocksInCluster>(item);
    } else {
      block.inputs.release(item);
    }
  });
}

template <class B>
SOLKERN_DEVICE void run_helper_warp(const WarpgroupParams& p, int warp) {
  if (warp < B::kPanels) {
    run_factor_warp<B>(p, warp);
  } else if (warp == B::kPanels) {
    run_fetch_warp<B>(p);
  } else if constexpr (B::kHasOutputs) {
    if (warp == B::kPanels + 1) run_store_warp<B>(p);
  }
}

}  // namespace solkern::cuda::scan
