// output = softmax(scale·Q·Kᵀ + mask)·V, without ever storing the scores.
//
// A block takes one head and a tile of queries, and tiles of keys and values stream through a ring
// in shared memory. A warp keeps its queries, its scores and its output in registers. Head size 24
// is one product of depth 16 and one of depth 8. The tensor cores also sum the weights, as their
// product with a column of ones.
#pragma once

#include "cuda/attention/kernel.h"
#include "cuda/gemm/scales.cuh"
#include "cuda/ptx/convert.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/softmax.cuh"
#include "cuda/tile/store.cuh"

namespace solkern::cuda {

template <DType kType, int kSize, int kKeys>
class FusedAttention {
  static constexpr int kWarps = 4;
  static constexpr int kQueries = attention_queries_in_block(kSize);
  static constexpr int kOwn = kQueries / kWarps;
  static constexpr int kStages = kSize <= 40 ? 3 : 2;
  using Queries = RowValues<kOwn>;

 public:
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kBlocksOnMultiprocessor = kSize <= 24 && kKeys <= 64 ? 3 : 2;

  struct Shared {
    StripTile<kQueries, kSize> q;
    StripTile<kKeys, kSize> k[kStages];
    StripTile<kKeys, kSize> v[kStages];
  };

  SOLKERN_DEVICE explicit FusedAttention(const AttentionParams& p)
      : p_(p),
        item_(blockIdx.x / p.query_tiles / p.heads),
        first_column_(blockIdx.x / p.query_tiles % p.heads * p.head_size),
        first_query_(blockIdx.x % p.query_tiles * kQueries) {}

  SOLKERN_DEVICE void attend() {
    shared().q.template fetch<kThreads>(strips(p_.q, p_.queries, first_query_));
    for (int stage = 0; stage < kStages - 1; ++stage) fetch(stage * kKeys, stage);
    const float key_scale = p_.scale * (p_.keys > 0 ? scale_of(p_.k, item_ * p_.keys) : 1);
    const Queries scales = Queries::make([&](int slot) {
      const int query = min(first_own_query() + Queries::row(slot), p_.queries - 1);
      return key_scale * scale_of(p_.q, item_ * p_.queries + query);
    });
    wait_for_tile();
    const auto q =
        Operand<kOwn, kSize>::template load<Side::left>(from(shared().q, kOwn * warp_index()));

    int stage = 0;
    for (int first_key = 0; first_key < p_.keys; first_key += kKeys) {
      fetch(first_key + (kStages - 1) * kKeys, stage > 0 ? stage - 1 : kStages - 1);
      Accumulator<kOwn, kKeys> scores;
      add_product<kType, kSize>(scores, q, from(shared().k[stage]));
      const bool needs_mask = p_.key_mask.data != nullptr || first_key + kKeys > p_.keys;
      if (needs_mask) apply_mask(scores, scales, first_key);
      add_weighted(scores, needs_mask ? Queries::all(1) : scales, shared().v[stage]);
      stage = stage + 1 < kStages ? stage + 1 : 0;
      wait_for_tile();
    }
  }

  SOLKERN_DEVICE void store() {
    output_.scale_rows(
        Queries::make([&](int slot) { return normaliser(totals_.pair(slot, 0)[0]); }));
    const int first_row = item_ * p_.queries + first_own_query();
    const int rows = p_.queries - first_own_query();
    store_rows<kType>(output_, p_.output.data + first_row * p_.output.stride + first_column_,
                      p_.output.stride, rows, p_.head_size);
    if (p_.output.scales != nullptr && first_column_ == 0 && lane_index() < min(rows, kOwn)) {
      p_.output.scales[first_row + lane_index()] = p_.keys > 0 ? p_.v.scales[item_ * p_.keys] : 1;
    }
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  SOLKERN_DEVICE int first_own_query() const { return first_query_ + kOwn * warp_index(); }

  SOLKERN_DEVICE GlobalRows strips(const Rows& rows, int in_item, int first) const {
    return {rows.data + first_column_ / kVector * rows.stride +
                int64_t{item_ * in_item + first} * kVector,
            rows.stride, in_item - first, p_.head_size};
  }

  SOLKERN_DEVICE void fetch(int first_key, int stage) const {
    if (first_key < p_.keys) {
      shared().k[stage].template fetch<kThreads>(strips(p_.k, p_.keys, first_key));
      shared().v[stage].template fetch<kThreads>(strips(p_.v, p_.keys, first_key));
    }
    commit_copies();
  }

  static SOLKERN_DEVICE void wait_for_tile() {
    wait_for_copies<kStages - 2>();
    __syncthreads();
  }

  // Turns scores into logits. A finite mask stays finite, so that it still counts if all keys have
  // it.
  SOLKERN_DEVICE void apply_mask(Accumulator<kOwn, kKeys>& scores, const Queries& scales,
                                 int first_key) const {
    const int present = p_.keys - first_key;
    if (p_.key_mask.data == nullptr) {
      scores.for_each([&](float& score, Place at) {
        score = at.column < present ? score * scales[at.slot] : -kInfinity;
      });
      return;
    }
    const float* mask = address_of<float>(p_.key_mask, item_) + first_key;
    scores.for_each([&](float& score, Place at) {
      const float added = at.column < present ? mask[at.column] : -kInfinity;
      const float bits = kLog2E * added;
      score = fmaf(score, scales[at.slot], bits < kLowest && added >= kLowest ? kLowest : bits);
    });
  }

  SOLKERN_DEVICE void add_weighted(Accumulator<kOwn, kKeys>& scores, const Queries& scales,
                                   const StripTile<kKeys, kSize>& v) {
    // At head size 24, these cards' products take less time than the exponentials.
    constexpr bool kSharesWork = kIsHopperOrLater && kSize <= 24;
    const Queries factors = maximum_.template exponentiate<kSharesWork>(scores, scales);
    output_.scale_rows(factors);
    totals_.scale_rows(factors);
    const uint32_t ones = pack<kType>(1, 1);
    const Operand<kFragment, kFragment> column_of_ones = {{{{{{ones, ones}, {ones, ones}}}}}};
    SOLKERN_UNROLL
    for (int key = 0; key < kKeys; key += kFragment) {
      Operand<kOwn, kFragment> weights;
      SOLKERN_UNROLL
      for (int row = 0; row < kOwn; row += kFragment) {
        weights.fragments[row / kFragment][0] = narrow<kType>(scores.block(row, key));
      }
      add_product<kType, kFragment>(output_, weights, transposed(v, key));
      add_product<kType, kFragment>(totals_, weights, column_of_ones);
    }
  }

  const AttentionParams& p_;
  int item_;
  int first_column_;
  int first_query_;
  RunningMaximum<kOwn> maximum_;
  Accumulator<kOwn, 8> totals_;
  Accumulator<kOwn, kSize> output_;
};

template <DType kType, int kSize, int kKeys>
__global__ void __launch_bounds__((FusedAttention<kType, kSize, kKeys>::kThreads),
                                  (FusedAttention<kType, kSize, kKeys>::kBlocksOnMultiprocessor))
    attention(const __grid_constant__ AttentionParams p) {
  follow_earlier_launch();
  FusedAttention<kType, kSize, kKeys> queries(p);
  queries.attend();
  queries.store();
}

template <DType kType>
Kernel<AttentionParams> attention_kernel(size_t head_size_option, size_t keys_option) {
  return for_index<kAttentionHeadSizes.size()>(head_size_option, [&]<size_t kSizeIndex>() {
    return for_index<kAttentionKeys.size()>(keys_option, []<size_t kKeysIndex>() {
      constexpr int kSize = kAttentionHeadSizes[kSizeIndex];
      constexpr int kKeys = kAttentionKeys[kKeysIndex];
      using A = FusedAttention<kType, kSize, kKeys>;
      return Kernel<AttentionParams>{attention<kType, kSize, kKeys>, A::kThreads,
                                     sizeof(typename A::Shared)};
    });
  });
}

}  // namespace solkern::cuda
