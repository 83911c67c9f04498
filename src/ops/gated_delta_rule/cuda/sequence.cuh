// Where a sequence's tokens, heads and prepared chunks are.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/high_low.cuh"
#include "cuda/tile/raw_elements.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/state_tile.cuh"
#include "ops/gated_delta_rule/cuda/kernels.h"

namespace solkern::cuda {

inline constexpr int kChunk = PreparedChunk::kTokens;
inline constexpr int kBlocksInChunk = PreparedChunk::kBlocks;
static_assert(kBlocksInChunk * kFragment == kChunk);

// warp_index(), in a form that tells the compiler that all lanes agree on it. Branches on it then
// need no code for divergence, and what follows from it can stay in uniform registers.
SOLKERN_DEVICE int uniform_warp_index() { return __shfl_sync(kAllLanes, warp_index(), 0); }

struct DeltaSequence : TokenRange {
  // A packed sequence's chunks start at (its first token / 64) + its number, which leaves each room
  // enough with no running sum.
  static SOLKERN_DEVICE DeltaSequence read(const DeltaKernelParams& p, int64_t n) {
    const TokenRange range = of_sequence(p.cu_seqlens, p.tokens, n);
    return {range,
            p.cu_seqlens.data != nullptr ? range.start / kChunk + n : n * p.chunks_in_sequence};
  }

  // The last sequence that starts at or before this prepared chunk.
  static SOLKERN_DEVICE DeltaSequence of_chunk(const DeltaKernelParams& p, unsigned chunk) {
    if (p.cu_seqlens.data == nullptr) return read(p, chunk / p.chunks_in_sequence);
    int64_t low = 0;
    for (int64_t high = p.sequences; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (load_index(p.cu_seqlens, middle) / kChunk + middle <= chunk ? low : high) = middle;
    }
    return read(p, low);
  }

  SOLKERN_DEVICE int tokens_in(int64_t chunk) const {
    return static_cast<int>(min(length - chunk * kChunk, int64_t{kChunk}));
  }

  SOLKERN_DEVICE uint16_t* row(const View<4>& view, int64_t token, unsigned head) const {
    return address_of<uint16_t>(view, item, start + token, head);
  }

  SOLKERN_DEVICE GlobalRows rows(const View<4>& view, int64_t chunk, unsigned head,
                                 int column = 0) const {
    return {row(view, chunk * kChunk, head) + column, view.strides[1], tokens_in(chunk)};
  }

  // g or β. Both are 0 past the sequence's end.
  SOLKERN_DEVICE RawFloat gate(const View<3>& view, int64_t token, unsigned head) const {
    return RawFloat::load_if(token < length, view, item, start + token, head);
  }

  // The block's first 64 threads ask for a chunk's gates, which may be far apart.
  SOLKERN_DEVICE void prefetch_gates(const DeltaKernelParams& p, int64_t chunk,
                                     unsigned head) const {
    if (thread_index() >= tokens_in(chunk)) return;
    prefetch(p.g, item, start + chunk * kChunk + thread_index(), head);
    prefetch(p.beta, item, start + chunk * kChunk + thread_index(), head);
  }

  SOLKERN_DEVICE PreparedChunk& prepared(const DeltaKernelParams& p, int64_t chunk,
                                         unsigned head) const {
    return p.prepared[(first_chunk + chunk) * p.value_heads + head];
  }

  int64_t first_chunk;
};

SOLKERN_DEVICE float norm_factor(const DeltaKernelParams& p, float sum_of_squares) {
  constexpr float kEpsilon = 1e-6F;
  return p.l2_norm ? reciprocal_root(sum_of_squares + kEpsilon) : 1;
}

}  // namespace solkern::cuda
