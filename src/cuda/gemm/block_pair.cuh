// What the products of sm_90a and sm_100a have in common.
//
// A pair of blocks stays on its multiprocessors and takes tiles in turn. Each block has 128 of a
// tile's rows, and fetches half of its weight rows: the gate's or the up's, if it has both. The
// pipelines and the loops that multiply are CUTLASS's. The loop that fetches is ours, since a tile
// may draw on two tensors.
#pragma once

#include <cute/tensor.hpp>
#include <cutlass/gemm/collective/collective_mma_decl.hpp>
#include <cutlass/pipeline/pipeline.hpp>

#include "cuda/gemm/warp_epilogue.cuh"

namespace solkern::cuda {

inline constexpr int kBlockRows = 128;
using PairShape = cute::Shape<cute::_2, cute::_1, cute::_1>;
using RowsStride = cute::Stride<int64_t, cute::_1, int64_t>;

template <DType kType>
using CutlassType =
    std::conditional_t<kType == DType::bfloat16, cutlass::bfloat16_t, cutlass::half_t>;

template <class Policy, class Tile, class Element, class Mma, class Copy, class SharedLayout>
using CutlassMainLoop =
    cutlass::gemm::collective::CollectiveMma<Policy, Tile, Element, RowsStride, Element, RowsStride,
                                             Mma, Copy, SharedLayout, void, cute::identity, Copy,
                                             SharedLayout, void, cute::identity>;

SOLKERN_DEVICE int rank_in_pair() { return static_cast<int>(blockIdx.x % 2); }

SOLKERN_DEVICE int first_row_of_block(const TilePlace& place) {
  return (2 * place.row_tile + rank_in_pair()) * kBlockRows;
}

template <class Epilogue, class Visitor>
SOLKERN_DEVICE void for_each_own_tile(const GemmParams<Epilogue>& p, Visitor visit) {
#pragma unroll 1
  for (unsigned tile = blockIdx.x / 2; tile < p.row_tiles * p.column_tiles; tile += gridDim.x / 2) {
    visit(place_of_tile(p, tile));
  }
}

// What a block fetches into one stage. The weight's map counts groups of 4·kRun rows.
struct SliceToFetch {
  int stage;
  uint64_t* barrier;
  int input;
  int x_row;
  const TensorMap* weight;
  int weight_group;
};

// The work of one thread, which calls fetch(SliceToFetch) whenever a stage is free.
template <int kColumns, class Epilogue, class Pipeline, class Fetch>
SOLKERN_DEVICE void fetch_own_tiles(const PairGemmParams<Epilogue>& p, Pipeline& pipeline,
                                    Fetch fetch) {
  constexpr int kGroupsInHalf = kColumns / 2 / (4 * Epilogue::kRun);
  constexpr bool kIsJoined = Epilogue::kJoined == 2;
  auto writing = cutlass::make_producer_start_state<Pipeline>();
  for_each_own_tile(p.gemm, [&](const TilePlace& place) {
    const int half = kIsJoined ? place.column_tile : 2 * place.column_tile + rank_in_pair();
#pragma unroll 1
    for (int slice = 0; slice < place.slices; ++slice, ++writing) {
      pipeline.producer_acquire(writing);
      fetch(SliceToFetch{.stage = writing.index(),
                         .barrier = pipeline.producer_get_barrier(writing),
                         .input = (place.first_slice + slice) * kSlice,
                         .x_row = first_row_of_block(place),
                         .weight = &p.weights[kIsJoined ? rank_in_pair() : place.layer],
                         .weight_group = half * kGroupsInHalf});
    }
  });
  pipeline.producer_tail(writing);  // The other block still signals to this one.
}

template <class Epilogue>
SOLKERN_DEVICE void prefetch_maps(const PairGemmParams<Epilogue>& p) {
  const auto prefetch_map = [](const TensorMap& map) {
    cute::prefetch_tma_descriptor(reinterpret_cast<const cute::TmaDescriptor*>(&map));
  };
  prefetch_map(p.x);
  for (const TensorMap& weight : p.weights) prefetch_map(weight);
}

inline constexpr auto kUsualCaching = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);

}  // namespace solkern::cuda
