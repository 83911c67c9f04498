// The warpgroup that takes 64 value columns of the state from chunk to chunk:
//   R = V − diag(recall)·K·S;   O = diag(query)·Q·S + X·R;   U = T·R;   S ← exp(d₆₃)·S + Kᵀ·U
//
// All are computed transposed, so that each result is the next product's left operand. With alike
// keys the tokens' parts of Kᵀ·U nearly cancel, so U has a high and a low part, as T has. S is only
// rounded, and so are R and X, but for the chunks that SolvedChunk describes.
#pragma once

#include "cuda/tile/causal.cuh"
#include "ops/gated_delta_rule/cuda/state.cuh"
#include "ops/gated_delta_rule/cuda/token_tile.cuh"
#include "ops/gated_delta_rule/cuda/warpgroup/stages.cuh"

namespace solkern::cuda::delta_warpgroups {

template <bool kHasOutput>
class Scanner {
 public:
  SOLKERN_DEVICE Scanner(const Params& p, Warpgroup& group) : p_(p), group_(group) {}

  SOLKERN_DEVICE void operator()(const DeltaTask& task, uint32_t first_item, int chunks) {
    if (!task.is_computed) return task.answer_without_state(p_);
    DeltaState<kKeySize> state;
    state.load(p_, task);
    if (chunks > 0) {
      scan(task, first_item, chunks, state);
    } else if (kHasOutput && task.sequence.length == 1) {
      state.step(p_, task, StepToken<kType, kKeySize>(p_, task, 0));
    }
    state.store_last(p_, task);
  }

 private:
  // Columns of tensor memory.
  static constexpr int kRecalled = kKeySize;
  static constexpr int kOutput = kRecalled + kChunk;
  static constexpr int kRoundedState = kOutput + kChunk;
  static constexpr int kResiduals = kRoundedState + kKeySize / 2;
  static constexpr int kHighUpdates = kResiduals + kChunk / 2;
  static constexpr int kLowUpdates = kHighUpdates + kChunk / 2;
  static_assert(kLowUpdates + kChunk / 2 == Shared::kTensorMemoryColumns);

  // What a chunk may leave out, or needs besides. Each form is one run of code with no product in
  // flight at its ends, or ptxas would serialise the products.
  enum class Form { usual, from_zero, without_update, reflecting };

  SOLKERN_DEVICE void scan(const DeltaTask& task, uint32_t first_item, int chunks,
                           DeltaState<kKeySize>& ends) {
    Sums<kKeySize> state(group_.place(0));
    state.template write<kKeySize>(ends);
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const uint32_t item = first_item + chunk;
      const int values = task.has_values(p_) ? task.sequence.tokens_in(chunk) : 0;
      shared().solved.wait_until_filled(item);
      if (shared().solution_of(item).first_reflection() < kChunk) {
        advance<Form::reflecting>(state, item, values);
      } else if (kHasOutput && chunk == 0 && task.starts_from_zero()) {
        advance<Form::from_zero>(state, item, values);
      } else if (kHasOutput && chunk + 1 == chunks && !p_.keeps_last_state()) {
        advance<Form::without_update>(state, item, values);
      } else {
        advance<Form::usual>(state, item, values);
      }
      if (kHasOutput && p_.pool.most_checkpoints > 0) {
        DeltaState<kKeySize>{state.read()}.store_checkpoint(p_, task, chunk, ColumnValues::all(1));
      }
    }
    ends = {state.read()};
  }

  // The next state waits for K·S, T·R and Kᵀ·U in turn. Q·S and X·R run while the warps work on the
  // results of the first two, and the output is finished beside the third.
  template <Form kForm>
  SOLKERN_DEVICE void advance(Sums<kKeySize>& state, uint32_t item, int values) {
    constexpr bool kHasState = kForm != Form::from_zero;
    constexpr bool kUpdates = kForm != Form::without_update;
    constexpr bool kReflects = kForm == Form::reflecting;
    const Shared::Keys& keys = shared().keys_of(item);
    const SolvedChunk& solved = shared().solution_of(item);

    // K·S and Q·S
    Sums<kChunk> recalled(group_.place(kRecalled));
    Sums<kChunk> output(group_.place(kOutput));
    LeftOperand<kKeySize> rounded_state(group_.place(kRoundedState));
    if constexpr (kHasState) rounded_state.write(rounded<kType>(state.read()));
    shared().keys.wait_until_filled(item);
    if constexpr (kHasState) {
      group_.start(set_to_product<kType, kKeySize>(recalled, rounded_state, from(keys.k)));
      if constexpr (kHasOutput)
        group_.start(set_to_product<kType, kKeySize>(output, rounded_state, from(keys.q)));
    }

    // R
    TokenTile r = load_values(item, values);
    if constexpr (kHasState) {
      group_.template wait<kHasOutput ? 1 : 0>(recalled);
      const TokenTile ks = recalled.read();
      r.for_each(
          [&](float& v, Place at) { v = fmaf(-solved.factors.recall[at.column], ks[at], v); });
    }
    LeftOperand<kChunk> residuals(group_.place(kResiduals));
    const Spoiled spoiled = write_residuals(r, residuals);
    LeftOperand<kChunk> late_high(group_.place(kRoundedState));
    LeftOperand<kChunk> late_low(group_.place(kRoundedState + kChunk / 2));
    if constexpr (kReflects) {
      if constexpr (kHasOutput) group_.wait(output, rounded_state);
      split(tokens_from(solved.first_reflection(), r), late_high, late_low);
    }

    // T·R and X·R
    Sums<kChunk> updates(group_.place(kRecalled));
    if constexpr (kUpdates) {
      if constexpr (kReflects) start(updates, false, Term{late_low, solved.to_update_high});
      start(updates, kReflects, Term{residuals, solved.to_update_low},
            Term{residuals, solved.to_update_high});
      // Beside K·S, this would make ptxas serialise the products.
      const auto decay = ColumnValues::all(solved.factors.state_decay);
      if constexpr (kHasState) update(state, [&](TokenTile& part, int) { part.scale_rows(decay); });
    }
    if constexpr (kHasOutput) {
      if constexpr (kHasState) {
        group_.template wait<kUpdates ? 1 : 0>(output, rounded_state);
        update(output, [&](TokenTile& qs, int) { qs.scale_columns(solved.factors.query); });
      }
      if constexpr (kReflects) {
        start(output, true, Term{residuals, solved.to_output_high},
              Term{late_low, solved.to_output_high}, Term{late_high, solved.to_output_low});
      } else {
        start(output, kHasState, Term{residuals, solved.to_output_high});
      }
    }

    // Kᵀ·U
    LeftOperand<kChunk> high(group_.place(kHighUpdates));
    LeftOperand<kChunk> low(group_.place(kLowUpdates));
    if constexpr (kUpdates) {
      group_.template wait<kHasOutput ? 1 : 0>(updates);
      TokenTile u = updates.read();
      SOLKERN_UNROLL
      for (int slot = 0; slot < 2; ++slot) u.pair(slot, 0)[0] += spoiled.marks[slot];
      split(u, high, low);
      group_.start(add_product_to<kType, kChunk>(state, low, transposed(keys.k)),
                   add_product_to<kType, kChunk>(state, high, transposed(keys.k)));
    }

    if constexpr (kHasOutput) group_.template wait<kUpdates ? 1 : 0>(output, residuals);
    shared().solved.template release_in_cluster<kPair>(item);
    if constexpr (kHasOutput) {
      TokenTile o = output.read();
      if (__builtin_expect(spoiled.may_be, 0)) spoiled.tokens.put_back(o);
      put<kChunk, true>(shared().values_of(item), 0, group_.first_row(), rounded<kType>(o));
    }
    shared().outputs.mark_filled(item);
    if constexpr (kUpdates) group_.wait(state, high, low);
    shared().keys.release(item);
  }

  struct Term {
    LeftOperand<kChunk>& left;
    const Triangle& right;
  };

  // One batch: sums = the terms' products, plus the sums if `adds`.
  template <class... Terms>
  SOLKERN_DEVICE void start(Sums<kChunk>& sums, bool adds, Term first, Terms... others) {
    group_.start(first.right.early_tokens(sums, first.left, adds),
                 others.right.early_tokens(sums, others.left, true)...,
                 first.right.late_tokens(sums, first.left, adds),
                 others.right.late_tokens(sums, others.left, true)...);
  }

  // Vᵀ, with zeros after the first `count` tokens.
  SOLKERN_DEVICE TokenTile load_values(uint32_t item, int count) const {
    shared().values.wait_until_filled(item);
    auto v =
        ChunkValues::load<Side::left>(transposed(shared().values_of(item), 0, group_.first_row()));
    if (count < kChunk) {
      SOLKERN_UNROLL
      for (int first = 0; first < kChunk; first += 8) {
        const int kept = count - first - lane_column();
        const uint32_t mask = kept >= 2 ? ~0U : kept == 1 ? 0xFFFF : 0;
        SOLKERN_UNROLL
        for (auto& squares : v.fragments[0][first / kFragment].squares)
          squares[first / 8 % 2] &= mask;
      }
    }
    TokenTile tile;
    tile.for_each([&](float& value, Place at) {
      const float2 pair =
          unpack<kType>(v.fragments[0][at.across / 2].squares[at.slot][at.across % 2]);
      value = at.in_pair == 0 ? pair.x : pair.y;
    });
    return tile;
  }

  // What was taken out of R because it is not finite.
  struct Spoiled {
    bool may_be;
    NonFiniteTokens tokens{};
    ColumnValues marks{};  // NaN or 0. One NaN in U makes NaN of its whole column of the state.
  };

  static SOLKERN_DEVICE Spoiled write_residuals(const TokenTile& r,
                                                LeftOperand<kChunk>& residuals) {
    auto operand = ChunkValues::load<Side::left>(rounded<kType>(r));
    Spoiled spoiled{may_be_non_finite<kType>(operand.fragments[0])};
    if (__builtin_expect(spoiled.may_be, 0)) {
      SOLKERN_UNROLL
      for (int i = 0; i < kBlocksInChunk; ++i) {
        Fragment& block = operand.fragments[0][i];
        block = narrow<kType>(spoiled.tokens.take_out(widen<kType>(block), kFragment * i));
      }
      spoiled.marks = ColumnValues::make(
          [&](int slot) { return spoiled.tokens.earliest[slot] < kChunk ? kNaN : 0; });
    }
    residuals.write(operand);
    return spoiled;
  }

  // With zeros for earlier tokens, and for what is not finite.
  static SOLKERN_DEVICE TokenTile tokens_from(float first, TokenTile r) {
    r.for_each([&](float& value, Place at) {
      const bool is_kept = NonFiniteTokens::offset_in_lane(at) >= first - lane_column();
      if (!is_kept || !(fabsf(value) < NonFiniteTokens::kLimit)) value = 0;
    });
    return r;
  }

  static SOLKERN_DEVICE void split(const TokenTile& u, LeftOperand<kChunk>& high,
                                   LeftOperand<kChunk>& low) {
    ChunkValues highs;
    ChunkValues lows;
    SOLKERN_UNROLL
    for (int i = 0; i < kBlocksInChunk; ++i) {
      const HighLow parts = HighLow::of(u.block(0, kFragment * i));
      highs.fragments[0][i] = parts.high;
      lows.fragments[0][i] = parts.low;
    }
    high.write(highs);
    low.write(lows);
  }

  const Params& p_;
  Warpgroup& group_;
};

}  // namespace solkern::cuda::delta_warpgroups
