// Where a sequence's tokens, heads and prepared chunks are.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/activations.cuh"
#include "cuda/tile/high_low.cuh"
#include "cuda/tile/raw_elements.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/state_tile.cuh"
#include "cuda/tile/uniform.cuh"
#include "ops/gated_delta_rule/cuda/kernels.h"

namespace solkern::cuda {

inline constexpr int kChunk = PreparedChunk::kTokens;
inline constexpr int kBlocksInChunk = PreparedChunk::kBlocks;
static_assert(kBlocksInChunk * kFragment == kChunk);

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

  // The block's first 64 threads ask for a chunk's gates, which may be far apart.
  SOLKERN_DEVICE void prefetch_gates(const DeltaKernelParams& p, int64_t chunk,
                                     unsigned head) const {
    if (thread_index() >= tokens_in(chunk)) return;
    if (p.g.data != nullptr) prefetch(p.g, item, start + chunk * kChunk + thread_index(), head);
    if (p.beta.data != nullptr)
      prefetch(p.beta, item, start + chunk * kChunk + thread_index(), head);
  }

  SOLKERN_DEVICE PreparedChunk& prepared(const DeltaKernelParams& p, int64_t chunk,
                                         unsigned head) const {
    return p.prepared[(first_chunk + chunk) * p.value_heads + head];
  }

  int64_t first_chunk;
};

// A token's log decay and β, loaded but not yet converted. Both are 0 past the sequence's end.
class RawGates {
 public:
  RawGates() = default;
  SOLKERN_DEVICE RawGates(const DeltaKernelParams& p, const TokenRange& sequence, int64_t token,
                          unsigned head)
      : exists_(token < sequence.length),
        g_(RawFloat::load_if(exists_ && p.g.data != nullptr, p.g, sequence.item,
                             sequence.start + token, head)),
        beta_(RawFloat::load_if(exists_ && p.beta.data != nullptr, p.beta, sequence.item,
                                sequence.start + token, head)) {
    if (p.a_log.data == nullptr) return;
    a_log_ = RawFloat::load(p.a_log, head);
    dt_bias_ = RawFloat::load_if(p.dt_bias.data != nullptr, p.dt_bias, head);
  }

  SOLKERN_DEVICE float log_decay(const DeltaKernelParams& p) const {
    if (p.a_log.data == nullptr) return g_.value();
    const float rate = exp2(kLog2E * a_log_.value());
    return exists_ ? __fmul_rn(-rate, softplus(g_.value() + dt_bias_.value())) : 0;
  }

  SOLKERN_DEVICE float beta(const DeltaKernelParams& p) const {
    float beta = p.beta.data != nullptr ? beta_.value() : 1;
    if (p.beta_limit != 0) beta = __fmul_rn(p.beta_limit, reciprocal(1 + exp2(-kLog2E * beta)));
    return exists_ ? beta : 0;
  }

 private:
  bool exists_;
  RawFloat g_;
  RawFloat beta_;
  RawFloat a_log_{};
  RawFloat dt_bias_{};
};

SOLKERN_DEVICE float norm_factor(const DeltaKernelParams& p, float sum_of_squares) {
  constexpr float kEpsilon = 1e-6F;
  return p.l2_norm ? reciprocal_root(sum_of_squares + kEpsilon) : 1;
}

}  // namespace solkern::cuda
