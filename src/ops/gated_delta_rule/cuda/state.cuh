// A warp's part of the state, and the recurrence's single step on it.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/convert.cuh"
#include "cuda/tile/decay.cuh"
#include "ops/gated_delta_rule/cuda/task.cuh"

namespace solkern::cuda {

// This lane's columns of a row of q or k.
template <DType kType, int kKeySize>
struct KeyRow {
  SOLKERN_DEVICE KeyRow(bool reads, const uint16_t* row) {
    SOLKERN_UNROLL
    for (int i = 0; i < kKeySize / 8; ++i) {
      pairs[i] = load_global_if<uint32_t>(reads, row + 8 * i + lane_column());
    }
  }

  // Over the whole row.
  SOLKERN_DEVICE float sum_of_squares() const {
    float squares = 0;
    SOLKERN_UNROLL
    for (const uint32_t word : pairs) {
      const float2 pair = unpack<kType>(word);
      squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
    }
    return sum_over_lanes<1, 4>(squares);
  }

  SOLKERN_DEVICE float operator[](Place at) const {
    const float2 pair = unpack<kType>(pairs[at.across]);
    return at.in_pair == 0 ? pair.x : pair.y;
  }

  uint32_t pairs[kKeySize / 8];
};

// One token's inputs, not yet converted. Past the sequence's end nothing is read.
template <DType kType, int kKeySize>
struct StepToken {
  SOLKERN_DEVICE StepToken(const DeltaKernelParams& p, const DeltaTask& task, int token)
      : index(token),
        exists(token < task.sequence.length),
        gates(p, task.sequence, token, task.head),
        k(exists, task.sequence.row(p.k, token, task.key_head)),
        q(exists, task.sequence.row(p.q, token, task.key_head)) {
    const uint16_t* values = task.sequence.row(p.v, token, task.head) + task.own_column;
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      v[slot] = load_global_if<uint16_t>(exists, values + RowValues<kFragment>::row(slot));
    }
  }

  int index;
  bool exists;
  RawGates gates;
  KeyRow<kType, kKeySize> k;
  KeyRow<kType, kKeySize> q;
  uint32_t v[2];
};

// Sᵀ: value columns down and key columns across, so that it is the left operand of products.
template <int kKeySize>
struct DeltaState : Accumulator<kFragment, kKeySize> {
  SOLKERN_DEVICE void load(const DeltaKernelParams& p, const DeltaTask& task) {
    if (task.origin == DeltaTask::Origin::identity) {
      const int diagonal = task.own_column - p.padded_value_size;
      this->for_each([&](float& s, Place at) { s = at.column == at.row + diagonal ? 1 : 0; });
    } else if (!task.starts_from_zero()) {
      const bool is_callers = task.origin == DeltaTask::Origin::initial_state;
      stored(p.initial_state, is_callers, task.source, p, task).load(*this);
    }
  }

  // After the task's last token.
  SOLKERN_DEVICE void store_last(const DeltaKernelParams& p, const DeltaTask& task) {
    if (!task.ends_sequence) return;
    const int64_t slot = p.finds_maps ? task.index : SequenceSlots::last(p.pool, task.index);
    if (slot >= 0) stored(p.final_state, !p.finds_maps, slot, p, task).store(*this);
  }

  // Into the slot, unless that is negative. The rows are in these units.
  SOLKERN_DEVICE void store(const DeltaKernelParams& p, const DeltaTask& task, int64_t slot,
                            const RowValues<kFragment>& units = RowValues<kFragment>::all(1)) {
    if (slot >= 0) stored(p.final_state, true, slot, p, task).store(*this, units);
  }

  // After a chunk, if it is whole and a checkpoint is due.
  SOLKERN_DEVICE void store_checkpoint(const DeltaKernelParams& p, const DeltaTask& task, int chunk,
                                       const RowValues<kFragment>& units) {
    if (p.pool.most_checkpoints == 0 || task.sequence.tokens_in(chunk) < kChunk) return;
    const unsigned chunks = task.chunks_before + chunk + 1;
    store(p, task, SequenceSlots::checkpoint(p.pool, task.index, chunks), units);
  }

  // S ← exp(g)·S;  u = β·(v − Sᵀk);  S ← S + k·uᵀ;  output = scale·Sᵀq, all in float32.
  template <DType kType>
  SOLKERN_DEVICE void step(const DeltaKernelParams& p, const DeltaTask& task,
                           const StepToken<kType, kKeySize>& token) {
    using Values = RowValues<kFragment>;
    const auto& k = token.k;
    const auto& q = token.q;
    const float key_norm = norm_factor(p, k.sum_of_squares());
    const float query_norm = p.scale * norm_factor(p, q.sum_of_squares());
    const float g = token.gates.log_decay(p);
    const float beta = token.gates.beta(p);
    const float decay = exp2(kLog2E * g);
    const Values recalled = times(k);
    const Values u = Values::make([&](int slot) {
      return key_norm * beta *
             fmaf(-decay * key_norm, recalled[slot], unpack<kType>(token.v[slot]).x);
    });
    this->for_each([&](float& s, Place at) { s = fmaf(u[at.slot], k[at], __fmul_rn(decay, s)); });
    const Values output = times(q);
    // The chunked formula's last factor, exp(d₆₃ − d), with gates of 0 in the rest of the chunk.
    // In the models' variant it is 1.
    const LogDecay d = LogDecay::of_step(g);
    this->scale_rows(Values::all(p.variant.state_decay(LogDecay{}, d).since(d)));
    if (lane_column() == 0) {
      uint16_t* to = task.sequence.row(p.output, token.index, task.head) + task.own_column;
      const uint32_t pair = pack<kType>(query_norm * output[0], query_norm * output[1]);
      to[Values::row(0)] = static_cast<uint16_t>(pair);
      to[Values::row(1)] = static_cast<uint16_t>(pair >> 16);
    }
  }

 private:
  template <class Row>
  SOLKERN_DEVICE RowValues<kFragment> times(const Row& row) {
    auto sums = RowValues<kFragment>::all(0);
    this->for_each([&](float s, Place at) { sums[at.slot] = fmaf(s, row[at], sums[at.slot]); });
    return RowValues<kFragment>::make([&](int slot) { return sum_over_lanes<1, 4>(sums[slot]); });
  }

  // In the caller's states, or else in p.segment_states.
  static SOLKERN_DEVICE StoredState<kKeySize> stored(const View<4>& callers, bool is_callers,
                                                     int64_t slot, const DeltaKernelParams& p,
                                                     const DeltaTask& task) {
    return {is_callers ? callers : p.segment_states,
            slot,
            task.head,
            opaque(task.own_column),
            is_callers ? p.value_size : p.segment_state_rows,
            is_callers ? p.key_size : kKeySize};
  }
};

}  // namespace solkern::cuda
