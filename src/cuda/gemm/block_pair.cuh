// What the products of sm_90a and sm_100a have in common.
//
// A pair of blocks stays on its multiprocessors and takes tiles in turn. Each block has 128 of a
// tile's rows, and fetches half of its weight rows: the gate's or the up's, if it has both. The
// pipelines and the instructions' wrappers are CUTLASS's. Its collectives are not used, since a
// tile may draw on two tensors, and they take several times as long to compile.
#pragma once

#include <cutlass/numeric_types.h>

#include <cute/arch/copy_sm90_tma.hpp>
#include <cutlass/pipeline/sm90_pipeline.hpp>

#include "cuda/gemm/convert_kernel.h"
#include "cuda/gemm/kernels.h"
#include "cuda/gemm/tensor_map.h"
#include "cuda/gemm/warp_epilogue.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace solkern::cuda {

inline constexpr int kBlockRows = 128;
// Of one instruction. A wider tile has several parts, each of which is fetched as a tile of its
// own.
inline constexpr int kMostColumnsInPart = 256;
using PairShape = cute::Shape<cute::_2, cute::_1, cute::_1>;

// Of a multiprocessor's 228 KB, this leaves room for a block that converts later weights, and for
// what the system reserves for each block.
inline constexpr int kMostSharedBytes = (228 - 3) * 1024 - ConvertParams::kSharedBytes;

template <class Epilogue>
struct PairGemmParams {
  TensorMap x;
  TensorMap weights[sizeof(Epilogue::layers) / sizeof(Layer)];
  GemmParams<Epilogue> gemm;
};

template <class Epilogue>
MappedMatrix mapped_x(const GemmCall<Epilogue>& call) {
  return {call.x, call.shape.rows, call.shape.inputs};
}

template <class Epilogue>
MappedMatrix mapped_weight(const GemmCall<Epilogue>& call, int64_t layer) {
  return {call.epilogue.layers[layer].weight, call.shape.outputs, call.shape.inputs};
}

// TMA permutes the weight's rows, which takes whole groups of them.
template <class Epilogue>
bool can_be_mapped(const GemmCall<Epilogue>& call) {
  const GemmShape& shape = call.shape;
  for (int64_t layer = 0; layer < shape.layers(); ++layer) {
    if (!mapped_weight(call, layer).can_be_mapped()) return false;
  }
  return mapped_x(call).can_be_mapped() && shape.rows > 0 && shape.outputs > 0 &&
         shape.outputs % (4 * Epilogue::kRun) == 0;
}

template <class Epilogue>
PairGemmParams<Epilogue> pair_params(const GemmCall<Epilogue>& call, const GemmTiling& tiling) {
  const int part_columns = std::min(tiling.tile.columns, int{kMostColumnsInPart});
  PairGemmParams<Epilogue> p{mapped_x(call).in_order(kBlockRows), {}, call.params(tiling)};
  for (int64_t layer = 0; layer < std::ssize(p.weights); ++layer) {  // All are prefetched.
    p.weights[layer] = layer < call.shape.layers()
                           ? mapped_weight(call, layer).in_runs(part_columns / 2, Epilogue::kRun)
                           : p.x;
  }
  return p;
}

inline int64_t blocks_of_pairs(const DeviceInfo& device, const GemmTiling& tiling) {
  return 2 * std::min(tiling.tiles(), ceil_div(device.multiprocessors, 2));
}

// One slice of both operands, as TMA writes it: rows of 128 bytes, swizzled in groups of eight.
template <int kWeightRows>
struct alignas(1024) SwizzledStage {
  uint16_t x[kBlockRows][kSlice];
  uint16_t weight[kWeightRows][kSlice];
};

// Descriptors of operands in shared memory count in units of 16 bytes.
inline constexpr int kDescriptorUnit = 16;
inline constexpr int kUnitsInRowGroup = 8 * kSlice * sizeof(uint16_t) / kDescriptorUnit;

// From the first stage's first input, to a stage's step of 16 inputs.
template <class Stage>
SOLKERN_DEVICE uint32_t descriptor_offset(uint32_t stage, int step) {
  constexpr uint32_t kUnitsInStage = sizeof(Stage) / kDescriptorUnit;
  constexpr uint32_t kUnitsInStep = kFragment * sizeof(uint16_t) / kDescriptorUnit;
  return stage * kUnitsInStage + step * kUnitsInStep;
}

// The address is in the low word, so no carry is needed.
SOLKERN_DEVICE uint64_t advanced(uint64_t descriptor, uint32_t offset) {
  return descriptor >> 32 << 32 | (static_cast<uint32_t>(descriptor) + offset);
}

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
  int weight_group;  // Of the tile's first part.
  int groups_between_parts;
};

// The work of one thread, which calls fetch(SliceToFetch) whenever a stage is free.
template <int kColumns, class Epilogue, class Pipeline, class Fetch>
SOLKERN_DEVICE void fetch_own_tiles(const PairGemmParams<Epilogue>& p, Pipeline& pipeline,
                                    Fetch fetch) {
  constexpr int kParts = ceil_div(kColumns, kMostColumnsInPart);
  constexpr int kGroupsInHalf = kColumns / kParts / 2 / (4 * Epilogue::kRun);
  constexpr bool kIsJoined = Epilogue::kJoined == 2;
  auto writing = cutlass::make_producer_start_state<Pipeline>();
  for_each_own_tile(p.gemm, [&](const TilePlace& place) {
    const int part = kParts * place.column_tile;
    const int half = kIsJoined ? part : 2 * part + rank_in_pair();
#pragma unroll 1
    for (int slice = 0; slice < place.slices; ++slice, ++writing) {
      pipeline.producer_acquire(writing);
      fetch(SliceToFetch{.stage = writing.index(),
                         .barrier = pipeline.producer_get_barrier(writing),
                         .input = (place.first_slice + slice) * kSlice,
                         .x_row = first_row_of_block(place),
                         .weight = &p.weights[kIsJoined ? rank_in_pair() : place.layer],
                         .weight_group = half * kGroupsInHalf,
                         .groups_between_parts = (kIsJoined ? 1 : 2) * kGroupsInHalf});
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
