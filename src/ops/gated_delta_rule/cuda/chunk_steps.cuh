// What a scan does for a chunk, block i of 16 tokens after block:
//   Uᵢ = inverseᵢ · (Vᵢ − diag(exp d)·Kᵢ·S − Σ over j < i of Aᵢⱼ·Uⱼ)
//   Oᵢ = diag(exp d)·Qᵢ·S + Σ over j ≤ i of scoresᵢⱼ·Uⱼ
//   S ← exp(d₆₃)·S + (diag(exp(d₆₃ − d))·K)ᵀ·U
//
// All are computed transposed, so that each result in a warp's registers is the next product's left
// operand. With alike keys U is a small difference of large terms, so it meets the prepared blocks
// in a high and a low part. Every scan is made of these steps, which gives them all the same bits.
#pragma once

#include "cuda/tile/store.cuh"
#include "ops/gated_delta_rule/cuda/scan_state.cuh"

namespace solkern::cuda {

// Finds U and, if `updates_state`, the next state. `recalled` is (K·S)ᵀ. Calls use(i, Uᵢ) for each
// block that has tokens.
template <DType kType, int kKeySize, class Use>
SOLKERN_DEVICE void solve_and_update(ScanState<kType, kKeySize>& state, const TokenTile& recalled,
                                     const ChunkValues& values,
                                     const SwizzledTile<kChunk, kKeySize>& k,
                                     const PreparedChunk& prepared, int tokens, bool updates_state,
                                     NonFiniteTokens& non_finite, Use use) {
  constexpr bool kIsScaled = ScanState<kType, kKeySize>::kIsScaled;
  FloatFragment residuals[kBlocksInChunk];
  SOLKERN_UNROLL
  for (int i = 0; i < kBlocksInChunk; ++i) {
    const FloatFragment ks = recalled.block(0, kFragment * i);
    residuals[i] = widen<kType>(values.fragments[0][i]);
    residuals[i].for_each([&](float& v, Place at) {
      v = fmaf(-prepared.recall[kFragment * i + at.column], ks[at], v);
    });
  }
  const auto times_inverse = [&](const FloatFragment& residual, int i) {
    FloatFragment u;
    multiply_add(u, 0, HighLow::of(residual), load_columns(prepared.inverses[i]));
    return u;
  };

  // The substitution is a chain of dependent products. Each turn starts the next link before it
  // uses this one's result, so that the tensor core has other work while it waits. A scaled state
  // needs all the updates first.
  if (!kIsScaled && updates_state) state.decay(ColumnValues::all(prepared.state_decay[0]));
  FloatFragment updates[kBlocksInChunk];
  FloatFragment next = times_inverse(residuals[0], 0);
  SOLKERN_UNROLL
  for (int i = 0; i < kBlocksInChunk; ++i) {
    const int first = kFragment * i;
    FloatFragment u = next;
    if (__builtin_expect(NonFiniteTokens::may_be_in(u), 0)) {
      u = non_finite.take_out(times_inverse(non_finite.take_out(residuals[i], first), i), first);
    }
    const HighLow parts = HighLow::of(u);
    SOLKERN_UNROLL
    for (int later = i + 1; later < kBlocksInChunk; ++later) {
      multiply_add(residuals[later], 0, parts,
                   load_block(prepared.overlaps[strictly_lower_block(later, i)]));
      if (later == i + 1) next = times_inverse(residuals[later], later);
    }
    use(i, parts);
    updates[i].for_each([&](float& update, Place at) {
      update = __fmul_rn(u[at], prepared.update[first + at.column]);
    });
    if (!kIsScaled && updates_state) state.add(k, prepared, i, updates[i]);
    if (first + kFragment >= tokens) break;
  }
  if (kIsScaled && updates_state) {
    state.decay_and_make_room(prepared.state_decay[0], updates);
    SOLKERN_UNROLL
    for (int i = 0; i < kBlocksInChunk; ++i) state.add(k, prepared, i, updates[i]);
  }
  if (__builtin_expect(non_finite.any(), 0)) {
    const ColumnValues first = non_finite.first();
    state.decay(ColumnValues::make([&](int slot) { return first[slot] < kChunk ? kNaN : 1; }));
  }
}

// Oᵀ, for one warp.
class ChunkOutput {
 public:
  // `read` is (Q·S)ᵀ.
  SOLKERN_DEVICE ChunkOutput(const TokenTile& read, const PreparedChunk& prepared)
      : sums_(read), prepared_(prepared) {
    sums_.scale_columns(prepared.query);
  }

  SOLKERN_DEVICE void add(int block, const HighLow& u) {
    SOLKERN_UNROLL
    for (int later = block; later < kBlocksInChunk; ++later) {
      multiply_add(sums_, kFragment * later, u,
                   load_block(prepared_.scores[lower_block(later, block)]));
    }
  }

  template <DType kType>
  SOLKERN_DEVICE void store(const DeltaKernelParams& p, const DeltaTask& task, int chunk,
                            const NonFiniteTokens& non_finite) {
    if (__builtin_expect(non_finite.any(), 0)) non_finite.put_back(sums_);
    const int64_t stride = p.output.strides[1];
    uint16_t* to =
        task.sequence.row(p.output, int64_t{chunk} * kChunk, task.head) + task.own_column;
    SOLKERN_UNROLL
    for (int first = 0; first < kChunk; first += kFragment) {
      store_rows(narrow<kType>(sums_.block(0, first)).transposed(), to + first * stride, stride,
                 task.sequence.tokens_in(chunk) - first);
    }
  }

 private:
  TokenTile sums_;
  const PreparedChunk& prepared_;
};

}  // namespace solkern::cuda
