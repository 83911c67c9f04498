// A warp's part of the state, and the recurrence's single step on it.
#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/convert.cuh"
#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {

// Sixteen of one sequence's and head's value columns. No warp needs another's.
struct DeltaTask {
  SOLKERN_DEVICE DeltaTask(const DeltaKernelParams& p, int columns_in_block)
      : head(blockIdx.x / p.column_groups % p.value_heads),
        key_head(key_head_of(p, head)),
        first_column(blockIdx.x % p.column_groups * columns_in_block),
        own_column(first_column + kFragment * warp_index()) {
    const int64_t n = blockIdx.x / p.column_groups / p.value_heads;
    sequence = DeltaSequence::read(p, n);
    slot = p.state_indices.data != nullptr ? load_index(p.state_indices, n) : n;
  }

  // A sequence with no slot gives 0 if it is padding, and NaN if its index is out of range.
  SOLKERN_DEVICE bool answer_if_slotless(const DeltaKernelParams& p) const {
    if (slot >= 0 && slot < p.slots) return false;
    const uint32_t word = slot < 0 ? 0 : UINT32_MAX;
    for (int64_t token = lane_index() / 2; token < sequence.length; token += kWarpSize / 2) {
      uint16_t* row = sequence.row(p.output, token, head) + own_column;
      reinterpret_cast<uint4*>(row)[lane_index() % 2] = {word, word, word, word};
    }
    return true;
  }

  unsigned head;
  unsigned key_head;
  int first_column;
  int own_column;
  DeltaSequence sequence;
  int64_t slot;
};

// Sᵀ: value columns down and key columns across, so that it is the left operand of products.
template <int kKeySize>
struct DeltaState : Accumulator<kFragment, kKeySize> {
  SOLKERN_DEVICE void load(const DeltaKernelParams& p, const DeltaTask& task) {
    for_elements_of(p.initial_state, p, task,
                    [](float& own, const float& stored) { own = stored; });
  }

  SOLKERN_DEVICE void store(const DeltaKernelParams& p, const DeltaTask& task) {
    for_elements_of(p.final_state, p, task, [](float own, float& stored) { stored = own; });
  }

  // S ← exp(g)·S;  u = β·(v − Sᵀk);  S ← S + k·uᵀ;  output = scale·Sᵀq, all in float32.
  template <DType kType>
  SOLKERN_DEVICE void step(const DeltaKernelParams& p, const DeltaTask& task) {
    using Values = RowValues<kFragment>;
    const DeltaSequence& sequence = task.sequence;
    const float decay = exp2(kLog2E * sequence.gate(p.g, 0, task.head));
    const float beta = sequence.gate(p.beta, 0, task.head);
    const uint16_t* v = sequence.row(p.v, 0, task.head) + task.own_column;
    const Values values =
        Values::make([&](int slot) { return unpack<kType>(v[Values::row(slot)]).x; });
    const KeyRow<kType> k(p, sequence.row(p.k, 0, task.key_head));
    const KeyRow<kType> q(p, sequence.row(p.q, 0, task.key_head));

    const Values recalled = times(k);
    const Values u = Values::make([&](int slot) {
      return k.norm * beta * fmaf(-decay * k.norm, recalled[slot], values[slot]);
    });
    this->for_each([&](float& s, Place at) { s = fmaf(u[at.slot], k[at], __fmul_rn(decay, s)); });
    const Values output = times(q);
    // The benchmark's variant takes the decay of a padded chunk's last token, which is none.
    if (p.is_benchmark) this->scale_rows(Values::all(reciprocal(decay)));
    if (lane_column() == 0) {
      uint16_t* to = sequence.row(p.output, 0, task.head) + task.own_column;
      const uint32_t pair = pack<kType>(p.scale * q.norm * output[0], p.scale * q.norm * output[1]);
      to[Values::row(0)] = static_cast<uint16_t>(pair);
      to[Values::row(1)] = static_cast<uint16_t>(pair >> 16);
    }
  }

 private:
  // This lane's columns of a row of q or k.
  template <DType kType>
  struct KeyRow {
    SOLKERN_DEVICE KeyRow(const DeltaKernelParams& p, const uint16_t* row) {
      float squares = 0;
      SOLKERN_UNROLL
      for (int i = 0; i < kKeySize / 8; ++i) {
        pairs[i] = *reinterpret_cast<const uint32_t*>(row + 8 * i + lane_column());
        const float2 pair = unpack<kType>(pairs[i]);
        squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
      }
      norm = norm_factor(p, sum_over_lanes<1, 4>(squares));
    }

    SOLKERN_DEVICE float operator[](Place at) const {
      const float2 pair = unpack<kType>(pairs[at.across]);
      return at.in_pair == 0 ? pair.x : pair.y;
    }

    uint32_t pairs[kKeySize / 8];
    float norm;
  };

  template <class Row>
  SOLKERN_DEVICE RowValues<kFragment> times(const Row& row) {
    auto sums = RowValues<kFragment>::all(0);
    this->for_each([&](float s, Place at) { sums[at.slot] = fmaf(s, row[at], sums[at.slot]); });
    return RowValues<kFragment>::make([&](int slot) { return sum_over_lanes<1, 4>(sums[slot]); });
  }

  template <class Visitor>
  SOLKERN_DEVICE void for_elements_of(const View<4>& states, const DeltaKernelParams& p,
                                      const DeltaTask& task, Visitor visit) {
    if (states.data == nullptr) return;
    visit_stored(*this, address_of<float>(states, task.slot, task.head, 0, task.own_column),
                 states.strides[3], states.strides[2], p.value_size - task.own_column, p.key_size,
                 visit);
  }
};

}  // namespace solkern::cuda
