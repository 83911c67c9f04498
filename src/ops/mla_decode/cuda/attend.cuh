// output = softmax(scale·(q_nope·ckvᵀ + q_pe·kpeᵀ))·ckv, for one query token in each sequence.
//
// A block takes 16 heads and a piece of one sequence's tokens, which stream through a ring of tiles
// in shared memory. Each token is gathered once, and is both key and value. A warp owns a quarter
// of the columns: it keeps that quarter of the queries and of the output in registers, and sums the
// logits over it.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/carry.cuh"
#include "cuda/tile/store.cuh"
#include "ops/mla_decode/cuda/gather.cuh"
#include "ops/mla_decode/cuda/softmax.cuh"

namespace solkern::cuda::mla {

inline constexpr int kOwnLatent = kLatentSize / kWarps;
inline constexpr int kOwnRotary = kRotarySize / kWarps;
using Heads = RowValues<kHeads>;
using WarpCarry = Carry<kHeads, kOwnLatent>;

// A block's normalised output, of which each warp has its own columns, and its LSEs in base 2.
struct BlockResult {
  Accumulator<kHeads, kOwnLatent> output;
  Heads lse;
};

template <DType kType, int kTokens, int kStages>
class Attention {
 public:
  struct Shared {
    union {
      LatentRows<kHeads> queries;  // Only on their way to the registers.
      Exchange<kTokens> exchange;
    };
    LatentRows<kTokens> tokens[kStages];
  };

  SOLKERN_DEVICE Attention(const Params& p, const Piece& piece, int first_head)
      : p_(p), piece_(piece), first_head_(first_head) {}

  // Without kHasCarries, the piece must be at most one segment. The shared memory is free after it.
  template <bool kHasCarries = true>
  SOLKERN_DEVICE BlockResult attend() {
    if (piece_.first_tile < piece_.end_tile) {
      start_copies();
      load_queries();
      if constexpr (kHasCarries) {
        add_segments();
      } else {
        add_tiles(piece_.first_tile, piece_.end_tile);
      }
    }
    softmax_.finish(shared().exchange, piece_.sequence.is_valid);
    __syncthreads();
    output_.scale_rows(of_own_heads(shared().exchange.factors));
    const Heads lse = of_own_heads(shared().exchange.lses);
    __syncthreads();
    return {output_, lse};
  }

 private:
  using Output = Accumulator<kHeads, kOwnLatent>;

  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
  static SOLKERN_DEVICE int first_latent() { return kOwnLatent * warp_index(); }
  static SOLKERN_DEVICE int first_rotary() { return kOwnRotary * warp_index(); }

  static SOLKERN_DEVICE Heads of_own_heads(const float (&values)[kHeads]) {
    return Heads::make([&](int slot) { return values[Heads::row(slot)]; });
  }

  SOLKERN_DEVICE void start_copies() const {
    Gather<kTokens> gathers[kStages];
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage) {
      gathers[stage] = {p_, piece_, piece_.first_tile + stage};
    }
    const auto rows_of = [&](const View<3>& q) {
      return GlobalRows{address_of<uint16_t>(q, piece_.item, first_head_), q.strides[1],
                        p_.heads - first_head_};
    };
    shared().queries.latent.template fetch<kThreads>(rows_of(p_.q_nope));
    shared().queries.rotary.template fetch<kThreads>(rows_of(p_.q_pe));
    commit_copies();
    // The gathers move up in their registers, so that the loop need not be unrolled.
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      start_copy(gathers[0], piece_.first_tile + stage, stage);
      SOLKERN_UNROLL
      for (int i = 1; i < kStages; ++i) gathers[i - 1] = gathers[i];
    }
  }

  SOLKERN_DEVICE void start_copy(const Gather<kTokens>& gather, int tile, int stage) const {
    if (tile < piece_.end_tile) gather.start(p_, shared().tokens[stage]);
    commit_copies();
  }

  SOLKERN_DEVICE void load_queries() {
    wait_for_copies<kStages>();
    __syncthreads();
    q_nope_ = q_nope_.template load<Side::left>(from(shared().queries.latent, 0, first_latent()));
    q_pe_ = q_pe_.template load<Side::left>(from(shared().queries.rotary, 0, first_rotary()));
  }

  // The sum over the earlier segments waits in global memory.
  SOLKERN_DEVICE void add_segments() {
    for (int first = piece_.first_tile;;) {
      const int end = first + min(piece_.end_tile - first, kKeysInSegment / kTokens);
      add_tiles(first, end);
      WarpCarry& carry =
          static_cast<WarpCarry*>(p_.carries)[opaque(blockIdx.x * kWarps + warp_index())];
      if (first > piece_.first_tile) carry.add_to(output_, carry_factors_);
      if (end == piece_.end_tile) return;
      carry.store(output_);
      output_ = {};
      carry_factors_ = Heads::all(1);
      first = end;
    }
  }

  SOLKERN_DEVICE void add_tiles(int first, int end) {
    for (int tile = first; tile < end; ++tile) {
      const Gather<kTokens> later(p_, piece_, tile + kStages);
      const LatentRows<kTokens>& tokens = shared().tokens[stage_];
      wait_for_copies<kStages - 1>();
      __syncthreads();
      store_partial_logits(tokens);
      __syncthreads();
      softmax_.add_tile(shared().exchange, piece_.sequence.tokens - tile * kTokens, p_.scale);
      __syncthreads();
      if (tile > piece_.first_tile) rescale_if_needed();
      add_product<kType, kTokens>(output_, from(shared().exchange.weights),
                                  transposed(tokens.latent, 0, first_latent()));
      __syncthreads();
      start_copy(later, tile + kStages, stage_);
      stage_ = stage_ + 1 < kStages ? stage_ + 1 : 0;
    }
  }

  SOLKERN_DEVICE void store_partial_logits(const LatentRows<kTokens>& tokens) const {
    Accumulator<kHeads, kTokens> logits;
    add_product<kType, kOwnLatent>(logits, q_nope_, from(tokens.latent, 0, first_latent()));
    add_product<kType, kOwnRotary>(logits, q_pe_, from(tokens.rotary, 0, first_rotary()));
    auto& rows = shared().exchange.partial_logits[warp_index()];
    logits.for_each([&](const float& logit, Place at) {
      if (at.in_pair != 0) return;
      *reinterpret_cast<float2*>(&rows[at.row][at.column]) = {logit, (&logit)[1]};
    });
  }

  SOLKERN_DEVICE void rescale_if_needed() {
    const Heads factors = of_own_heads(shared().exchange.factors);
    if (__all_sync(kAllLanes, factors[0] == 1 && factors[1] == 1)) return;
    output_.scale_rows(factors);
    carry_factors_ = Heads::make([&](int slot) { return carry_factors_[slot] * factors[slot]; });
  }

  const Params& p_;
  const Piece& piece_;
  int first_head_;
  int stage_ = 0;
  Operand<kHeads, kOwnLatent> q_nope_;
  Operand<kHeads, kOwnRotary> q_pe_;
  Softmax<kType, kTokens> softmax_;
  Output output_;
  Heads carry_factors_ = Heads::all(1);  // What brings the carry to the softmax's reference.
};

}  // namespace solkern::cuda::mla
