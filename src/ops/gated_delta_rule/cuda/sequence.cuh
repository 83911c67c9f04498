// Where a sequence's tokens, heads and prepared chunks are.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/high_low.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/state_tile.cuh"
#include "ops/gated_delta_rule/cuda/kernels.h"

namespace solkern::cuda {

inline constexpr int kChunk = PreparedChunk::kTokens;
inline constexpr int kBlocksInChunk = kChunk / kFragment;

template <class Words>
SOLKERN_DEVICE StoredFragments<HighLow>& as_split(Words& words) {
  static_assert(sizeof(Words) == sizeof(StoredFragments<HighLow>));
  return reinterpret_cast<StoredFragments<HighLow>&>(words);
}

struct DeltaSequence : TokenRange {
  // A packed sequence's chunks start at (its first token / 64) + its number, which leaves each room
  // enough with no running sum.
  static SOLKERN_DEVICE DeltaSequence read(const DeltaKernelParams& p, int64_t n) {
    const TokenRange range = of_sequence(p.cu_seqlens, p.tokens, n);
    return {range,
            p.cu_seqlens.data != nullptr ? range.start / kChunk + n : n * p.chunks_in_sequence};
  }

  // The last one that starts at or before this prepared chunk.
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

  SOLKERN_DEVICE float gate(const View<3>& view, int64_t token, unsigned head) const {
    return token < length ? load_float(view, item, start + token, head) : 0;
  }

  // One warp asks for a chunk's gates, which may be far apart.
  SOLKERN_DEVICE void prefetch_gates(const DeltaKernelParams& p, int64_t chunk,
                                     unsigned head) const {
    for (int i = lane_index(); i < tokens_in(chunk); i += kWarpSize) {
      prefetch(p.g, item, start + chunk * kChunk + i, head);
      prefetch(p.beta, item, start + chunk * kChunk + i, head);
    }
  }

  SOLKERN_DEVICE PreparedChunk& prepared(const DeltaKernelParams& p, int64_t chunk,
                                         unsigned head) const {
    return p.prepared[(first_chunk + chunk) * p.value_heads + head];
  }

  int64_t first_chunk;
};

SOLKERN_DEVICE unsigned key_head_of(const DeltaKernelParams& p, unsigned value_head) {
  return p.is_benchmark ? value_head % p.key_heads : value_head / (p.value_heads / p.key_heads);
}

// The n-th of those that use this key head.
SOLKERN_DEVICE unsigned value_head_of(const DeltaKernelParams& p, unsigned key_head, unsigned n) {
  return p.is_benchmark ? n * p.key_heads + key_head : key_head * (p.value_heads / p.key_heads) + n;
}

SOLKERN_DEVICE float norm_factor(const DeltaKernelParams& p, float sum_of_squares) {
  constexpr float kEpsilon = 1e-6F;
  return p.l2_norm ? reciprocal_root(sum_of_squares + kEpsilon) : 1;
}

}  // namespace solkern::cuda
