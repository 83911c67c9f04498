// A warp's part of the state, and the recurrence's single step on it.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/convert.cuh"
#include "cuda/ptx/predicated_store.cuh"
#include "cuda/tile/decay.cuh"
#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {

// A warp's 16 value columns of one sequence and head. Columns never depend on one another.
struct DeltaTask {
  SOLKERN_DEVICE DeltaTask(const DeltaKernelParams& p, int columns_in_block, int fragment)
      : head(blockIdx.x / p.column_groups % p.value_heads),
        key_head(p.variant.key_head_of(head)),
        first_column(blockIdx.x % p.column_groups * columns_in_block),
        own_column(first_column + kFragment * fragment) {
    const int64_t n = blockIdx.x / p.column_groups / p.value_heads;
    const bool has_pool = p.state_indices.data != nullptr;
    const RawIndex index = RawIndex::load_if(has_pool, p.state_indices, n);
    sequence = DeltaSequence::read(p, n);
    slot = has_pool ? index.value() : n;
  }

  SOLKERN_DEVICE bool has_slot(const DeltaKernelParams& p) const {
    return slot >= 0 && slot < p.slots;
  }

  // The output is 0 if the sequence is padding, and NaN if its index is out of range.
  SOLKERN_DEVICE void answer_without_slot(const DeltaKernelParams& p) const {
    const uint32_t word = slot < 0 ? 0 : UINT32_MAX;
#pragma unroll 1
    for (int64_t token = lane_index() / 2; token < sequence.length; token += kWarpSize / 2) {
      uint16_t* row = sequence.row(p.output, token, head) + own_column;
      reinterpret_cast<uint4*>(row)[lane_index() % 2] = {word, word, word, word};
    }
  }

  unsigned head;
  unsigned key_head;
  int first_column;
  int own_column;
  DeltaSequence sequence;
  int64_t slot;
};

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

// The inputs of a sequence of one token, not yet converted. An empty sequence reads nothing.
template <DType kType, int kKeySize>
struct OnlyToken {
  SOLKERN_DEVICE OnlyToken(const DeltaKernelParams& p, const DeltaTask& task)
      : exists(task.sequence.length == 1),
        g(task.sequence.gate(p.g, 0, task.head)),
        beta(task.sequence.gate(p.beta, 0, task.head)),
        k(exists, task.sequence.row(p.k, 0, task.key_head)),
        q(exists, task.sequence.row(p.q, 0, task.key_head)) {
    const uint16_t* values = task.sequence.row(p.v, 0, task.head) + task.own_column;
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      v[slot] = load_global_if<uint16_t>(exists, values + RowValues<kFragment>::row(slot));
    }
  }

  bool exists;
  RawFloat g;
  RawFloat beta;
  KeyRow<kType, kKeySize> k;
  KeyRow<kType, kKeySize> q;
  uint32_t v[2];
};

// Sᵀ: value columns down and key columns across, so that it is the left operand of products.
template <int kKeySize>
struct DeltaState : Accumulator<kFragment, kKeySize> {
  SOLKERN_DEVICE void load(const DeltaKernelParams& p, const DeltaTask& task) {
    for_elements_of(p.initial_state, p, task, [](float& own, bool is_stored, const float* stored) {
      own = __uint_as_float(load_global_if<uint32_t>(is_stored, stored));
    });
  }

  SOLKERN_DEVICE void store(const DeltaKernelParams& p, const DeltaTask& task) {
    for_elements_of(p.final_state, p, task, [](float own, bool is_stored, float* stored) {
      store_global_if(is_stored, stored, own);
    });
  }

  // S ← exp(g)·S;  u = β·(v − Sᵀk);  S ← S + k·uᵀ;  output = scale·Sᵀq, all in float32.
  template <DType kType>
  SOLKERN_DEVICE void step(const DeltaKernelParams& p, const DeltaTask& task,
                           const OnlyToken<kType, kKeySize>& token) {
    using Values = RowValues<kFragment>;
    const auto& k = token.k;
    const auto& q = token.q;
    const float key_norm = norm_factor(p, k.sum_of_squares());
    const float query_norm = p.scale * norm_factor(p, q.sum_of_squares());
    const float g = token.g.value();
    const float beta = token.beta.value();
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
      uint16_t* to = task.sequence.row(p.output, 0, task.head) + task.own_column;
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

  // Calls visit(element, whether the unpadded state has it, its place there).
  template <class Visitor>
  SOLKERN_DEVICE void for_elements_of(const View<4>& states, const DeltaKernelParams& p,
                                      const DeltaTask& task, Visitor visit) {
    if (states.data == nullptr) return;
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      const int column = task.own_column + RowValues<kFragment>::row(slot);
      const int keys = column < p.value_size ? p.key_size - lane_column() : 0;
      float* stored = address_of<float>(states, task.slot, task.head, lane_column(), column);
      SOLKERN_UNROLL
      for (int key = 0; key < kKeySize; key += 8, stored += 8 * states.strides[2]) {
        visit(this->pair(slot, key / 8)[0], key < keys, stored);
        visit(this->pair(slot, key / 8)[1], key + 1 < keys, stored + states.strides[2]);
      }
    }
  }
};

}  // namespace solkern::cuda
