// output = softmax(scale·(q_nope·ckvᵀ + q_pe·kpeᵀ))·ckv, for the query tokens of each sequence.
//
// A block takes 16 heads and a piece of one sequence's tokens, which stream through a ring of tiles
// in shared memory. Each token is gathered once, and is both key and value. A warp owns a quarter
// of the columns: it keeps that quarter of the queries and of the output in registers, and sums the
// logits over it.
//
// A wide block takes more heads, so that each token is still read once. It has up to two such teams
// of warps, each with two bands of 16 heads. The first team gathers for both. The queries stay in
// shared memory, for lack of registers.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/carry.cuh"
#include "ops/mla_decode/cuda/gather.cuh"
#include "ops/mla_decode/cuda/results.cuh"
#include "ops/mla_decode/cuda/softmax.cuh"

namespace solkern::cuda::mla {

inline constexpr int kOwnLatent = kLatentSize / kWarps;
inline constexpr int kOwnRotary = kRotarySize / kWarps;
using WarpCarry = Carry<kHeads, kOwnLatent>;
using BlockResult = WarpResult<kOwnLatent>;

inline constexpr int kWideTeams = 2;
inline constexpr int kWideBands = 2;  // Of a team.

template <DType kType, int kTokens, int kStages, bool kIsWide = false>
class Attention {
  union InTurns {
    LatentRows<kHeads> queries;  // Only on their way to the registers.
    Exchange<kTokens> exchange;
  };
  struct SideBySide {
    LatentRows<kHeads> queries;
    Exchange<kTokens> exchange;
  };

 public:
  static constexpr int kMostTeams = kIsWide ? kWideTeams : 1;
  static constexpr int kBands = kIsWide ? kWideBands : 1;
  using Band = std::conditional_t<kIsWide, SideBySide, InTurns>;
  // A block of one team leaves the last bands out.
  struct Shared {
    LatentRows<kTokens> tokens[kStages];
    Band bands[kMostTeams * kBands];
  };

  // `first_head` is the team's.
  SOLKERN_DEVICE Attention(const Params& p, const Piece& piece, int first_head)
      : p_(p), piece_(piece), first_head_(first_head) {
    for_bands([&](int band) {
      if (!piece.sequence.is_valid) softmax_[band].spoil();
      const int head = first_head + kHeads * band + softmax_[band].head();
      visible_tokens_[band] = piece.sequence.tokens - hidden_tokens(p, head);
    });
  }

  // Without kHasCarries, the piece must be at most one segment. The shared memory is free after it.
  template <bool kHasCarries = true>
  SOLKERN_DEVICE std::array<BlockResult, kBands> attend() {
    if (piece_.first_tile < piece_.end_tile) {
      if (gathers()) start_copies();
      if constexpr (!kIsWide) load_queries();
      if constexpr (kHasCarries) {
        add_segments();
      } else {
        add_tiles(piece_.first_tile, piece_.end_tile);
      }
    }
    for_bands([&](int band) { softmax_[band].finish(exchange(band), p_.cache_scale); });
    __syncthreads();
    std::array<BlockResult, kBands> results;
    for_bands([&](int band) {
      output_[band].scale_rows(of_own_heads(exchange(band).factors));
      results[band] = {output_[band], of_own_heads(exchange(band).lses), first_latent(),
                       warp_in_team() == 0};
    });
    __syncthreads();
    return results;
  }

 private:
  using Output = Accumulator<kHeads, kOwnLatent>;

  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
  static SOLKERN_DEVICE Band& own(int band) {
    return shared().bands[kIsWide ? kBands * team_index() + band : 0];
  }
  static SOLKERN_DEVICE Exchange<kTokens>& exchange(int band) { return own(band).exchange; }
  static SOLKERN_DEVICE bool gathers() { return !kIsWide || team_index() == 0; }
  static SOLKERN_DEVICE int first_latent() { return kOwnLatent * warp_in_team(); }
  static SOLKERN_DEVICE int first_rotary() { return kOwnRotary * warp_in_team(); }

  template <class Visitor>
  static SOLKERN_DEVICE void for_bands(Visitor visit) {
    SOLKERN_UNROLL
    for (int band = 0; band < kBands; ++band) {
      if (band > 0) __syncwarp();  // Interleaved, the bands' loads would need too many registers.
      visit(band);
    }
  }

  static SOLKERN_DEVICE Heads of_own_heads(const float (&values)[kHeads]) {
    return Heads::make([&](int slot) { return values[Heads::row(slot)]; });
  }

  SOLKERN_DEVICE void start_copies() const {
    Gather<kTokens> first[kStages];
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage)
      first[stage] = {p_, piece_, piece_.first_tile + stage};
    const int bands = kIsWide ? blockDim.x / kThreads * kBands : 1;
#pragma unroll 1
    for (int band = 0; band < bands; ++band) {
      shared().bands[band].queries.fetch_queries(p_, piece_.item, first_head_ + band * kHeads);
    }
    commit_copies();
    // The gathers move up in their registers, so that the loop need not be unrolled.
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      start_copy(first[0], piece_.first_tile + stage, stage);
      SOLKERN_UNROLL
      for (int i = 1; i < kStages; ++i) first[i - 1] = first[i];
    }
  }

  SOLKERN_DEVICE void start_copy(const Gather<kTokens>& gather, int tile, int stage) const {
    if (tile < piece_.end_tile) gather.start(p_, shared().tokens[stage]);
    commit_copies();
  }

  SOLKERN_DEVICE void load_queries() {
    wait_for_copies<kStages>();
    __syncthreads();
    q_nope_ = q_nope_.template load<Side::left>(from(own(0).queries.latent, 0, first_latent()));
    q_pe_ = q_pe_.template load<Side::left>(from(own(0).queries.rotary, 0, first_rotary()));
  }

  // The sum over the earlier segments waits in global memory.
  SOLKERN_DEVICE void add_segments() {
    bool has_carry = false;
    for (int first = piece_.first_tile;; has_carry = true) {
      const int end = first + min(piece_.end_tile - first, kKeysInSegment / kTokens);
      add_tiles(first, end);
      WarpCarry* carries = static_cast<WarpCarry*>(p_.carries) +
                           kBands * opaque(blockIdx.x * kMostTeams * kWarps + warp_index());
      if (has_carry)
        for_bands([&](int band) {
          carries[band].add_to(output_[band], of_own_heads(exchange(band).carry_factors));
        });
      if (end == piece_.end_tile) return;
      __syncthreads();
      for_bands([&](int band) {
        carries[band].store(output_[band]);
        output_[band] = {};
        softmax_[band].restart_carry(exchange(band));
      });
      first = end;
    }
  }

  SOLKERN_DEVICE void add_tiles(int first, int end) {
    for (int tile = first; tile < end; ++tile) {
      Gather<kTokens> later;
      if (!kIsWide) later = {p_, piece_, tile + kStages};
      LatentRows<kTokens>& tokens = shared().tokens[stage_];
      wait_for_copies<kStages - 1>();
      if (gathers()) Gather<kTokens>::template finish<kType>(p_, tokens);
      __syncthreads();
      for_bands([&](int band) { store_partial_logits(tokens, band); });
      __syncthreads();
      for_bands([&](int band) {
        softmax_[band].add_tile(exchange(band), visible_tokens_[band] - tile * kTokens, p_.scale);
      });
      // A wide block has no registers for the pages' indices any sooner.
      if (kIsWide && gathers()) later = {p_, piece_, tile + kStages};
      __syncthreads();
      for_bands([&](int band) {
        if (tile > first) rescale_if_needed(band);
        add_product<kType, kTokens>(output_[band], from(exchange(band).weights),
                                    transposed(tokens.latent, 0, first_latent()));
      });
      __syncthreads();
      if (gathers()) start_copy(later, tile + kStages, stage_);
      stage_ = stage_ + 1 < kStages ? stage_ + 1 : 0;
    }
  }

  SOLKERN_DEVICE void store_partial_logits(const LatentRows<kTokens>& tokens, int band) const {
    Accumulator<kHeads, kTokens> logits;
    const auto multiply = [&](const auto& q_nope, const auto& q_pe) {
      add_product<kType, kOwnLatent>(logits, q_nope, from(tokens.latent, 0, first_latent()));
      add_product<kType, kOwnRotary>(logits, q_pe, from(tokens.rotary, 0, first_rotary()));
    };
    if constexpr (kIsWide) {
      multiply(from(own(band).queries.latent, 0, first_latent()),
               from(own(band).queries.rotary, 0, first_rotary()));
    } else {
      multiply(q_nope_, q_pe_);
    }
    auto& rows = exchange(band).partial_logits[warp_in_team()];
    logits.for_each([&](const float& logit, Place at) {
      if (at.in_pair != 0) return;
      *reinterpret_cast<float2*>(&rows[at.row][at.column]) = {logit, (&logit)[1]};
    });
  }

  SOLKERN_DEVICE void rescale_if_needed(int band) {
    const Heads factors = of_own_heads(exchange(band).factors);
    if (__all_sync(kAllLanes, factors[0] == 1 && factors[1] == 1)) return;
    output_[band].scale_rows(factors);
  }

  const Params& p_;
  const Piece& piece_;
  int first_head_;
  int visible_tokens_[kBands];  // For this lane's head in the softmax.
  int stage_ = 0;
  Operand<kHeads, kOwnLatent> q_nope_;
  Operand<kHeads, kOwnRotary> q_pe_;
  Softmax<kType, kTokens> softmax_[kBands];
  Output output_[kBands];
};

}  // namespace solkern::cuda::mla
