// output = softmax(scale·(q_nope·ckvᵀ + q_pe·kpeᵀ))·ckv, for one query token in each sequence.
//
// A block takes 16 heads, which fill one tensor-core tile, and a piece of one sequence's
// tokens. Each token is gathered once, and is both key and value. A warp owns a quarter of the
// columns: it sums the logits over them, trades those sums with the other warps, and keeps its
// quarter of the output in registers.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/tile/softmax.cuh"
#include "cuda/tile/store.cuh"
#include "ops/mla_decode/cuda/gather.cuh"

namespace solkern::cuda::mla {

using Params = MlaKernelParams;
constexpr int kHeads = Params::kHeads;
constexpr int kWarps = kMlaThreads / kWarpSize;
constexpr int kOwnLatent = kLatentSize / kWarps;
constexpr int kOwnRotary = kRotarySize / kWarps;
using Heads = RowValues<kHeads>;

template <int kTokens, int kStages>
struct Shared {
  LatentRows<kHeads> queries;
  LatentRows<kTokens> tokens[kStages];
  StoredFragments<Accumulator<kHeads, kTokens>> partial_logits[kWarps];
};

// Where a block's heads of one result go.
struct Destination {
  SOLKERN_DEVICE uint16_t* own_columns() const {
    return address_of<uint16_t>(to.output, index, first_head) + kOwnLatent * warp_index();
  }

  SOLKERN_DEVICE int64_t stride() const { return to.output.strides[1]; }

  SOLKERN_DEVICE void store_lse(const Heads& lse) const {
    if (to.lse.data == nullptr || warp_index() != 0 || lane_column() != 0) return;
    SOLKERN_UNROLL
    for (int slot = 0; slot < Heads::kCount; ++slot) {
      if (Heads::row(slot) >= heads) break;
      *address_of<float>(to.lse, index, first_head + Heads::row(slot)) = to.lse_unit * lse[slot];
    }
  }

  const Params::Results& to;
  int64_t index;
  int first_head;
  int heads;  // From the first.
};

template <DType kType, int kTokens, int kStages>
class Attention {
 public:
  SOLKERN_DEVICE Attention(const Params& p, int first_head) : p_(p), first_head_(first_head) {}

  SOLKERN_DEVICE void attend(const Piece& piece) {
    start_copies(piece);
    int stage = 0;
    for (int tile = piece.first_tile; tile < piece.end_tile; ++tile) {
      const Gather<kTokens> later(p_, piece, tile + kStages);
      wait_for_copies<kStages - 1>();
      __syncthreads();
      add_tile(shared().tokens[stage], piece.sequence.tokens - tile * kTokens);
      __syncthreads();
      later.start(p_, shared().tokens[stage]);
      stage = stage + 1 < kStages ? stage + 1 : 0;
    }
  }

  // Divides the output by the sum of the weights, and returns the LSE in base 2.
  SOLKERN_DEVICE Heads normalise(bool is_valid) {
    const Heads totals = Heads::make(
        [&](int slot) { return is_valid ? sum_over_lanes<1, 4>(totals_[slot]) : kNaN; });
    output_.scale_rows(Heads::make([&](int slot) { return normaliser(totals[slot]); }));
    return Heads::make([&](int slot) { return maximum_[slot] + log2(totals[slot]); });
  }

  SOLKERN_DEVICE const Accumulator<kHeads, kOwnLatent>& output() const { return output_; }

 private:
  static SOLKERN_DEVICE Shared<kTokens, kStages>& shared() {
    return shared_memory<Shared<kTokens, kStages>>();
  }

  SOLKERN_DEVICE void start_copies(const Piece& piece) const {
    if (piece.first_tile == piece.end_tile) return;
    Gather<kTokens> first[kStages];
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage)
      first[stage] = {p_, piece, piece.first_tile + stage};
    const auto rows_of = [&](const View<3>& q) {
      return GlobalRows{address_of<uint16_t>(q, piece.item, first_head_), q.strides[1],
                        p_.heads - first_head_};
    };
    shared().queries.latent.template fetch<kMlaThreads>(rows_of(p_.q_nope));
    shared().queries.rotary.template fetch<kMlaThreads>(rows_of(p_.q_pe));
    SOLKERN_UNROLL
    for (int stage = 0; stage < kStages; ++stage) first[stage].start(p_, shared().tokens[stage]);
  }

  SOLKERN_DEVICE Accumulator<kHeads, kTokens> compute_logits(
      const LatentRows<kTokens>& tokens) const {
    const LatentRows<kHeads>& queries = shared().queries;
    const int latent = kOwnLatent * warp_index();
    const int rotary = kOwnRotary * warp_index();
    Accumulator<kHeads, kTokens> own;
    add_product<kType, kOwnLatent>(own, from(queries.latent, 0, latent),
                                   from(tokens.latent, 0, latent));
    add_product<kType, kOwnRotary>(own, from(queries.rotary, 0, rotary),
                                   from(tokens.rotary, 0, rotary));
    shared().partial_logits[warp_index()].store(own);
    __syncthreads();
    Accumulator<kHeads, kTokens> logits = shared().partial_logits[0].load();
    SOLKERN_UNROLL
    for (int warp = 1; warp < kWarps; ++warp) logits += shared().partial_logits[warp].load();
    return logits;
  }

  SOLKERN_DEVICE void add_tile(const LatentRows<kTokens>& tokens, int count) {
    Accumulator<kHeads, kTokens> weights = compute_logits(tokens);
    weights.for_each([&](float& logit, Place at) {
      logit = at.column < count ? __fmul_rn(p_.scale, logit) : -kInfinity;
    });
    const Heads factors = maximum_.exponentiate(weights, Heads::all(1));
    totals_ = Heads::make([&](int slot) { return totals_[slot] * factors[slot]; });
    weights.for_each([&](float weight, Place at) { totals_[at.slot] += weight; });
    output_.scale_rows(factors);
    add_product<kType, kTokens>(output_, rounded<kType>(weights),
                                transposed(tokens.latent, 0, kOwnLatent * warp_index()));
  }

  const Params& p_;
  int first_head_;
  RunningMaximum<kHeads> maximum_;
  Heads totals_ = Heads::all(0);  // Over this lane's columns.
  Accumulator<kHeads, kOwnLatent> output_;
};

}  // namespace solkern::cuda::mla
