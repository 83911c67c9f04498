// The delta rule for a sequence of one token, in float32:
//   u = β·(v − e^g·Sᵀk);  S ← e^g·S + k·uᵀ;  o = Sᵀq.
// It is bound by memory. A head's state is read once, and written while it is still in the cache.
#pragma once

#include <cmath>

#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/tile.h"
#include "ops/gated_delta_rule/cpu/sequence.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// What the L2 norm multiplies a packed, zero-padded row by.
template <class Format>
HWY_INLINE float inverse_norm(const Word* row, int64_t words) {
  Vector squares = zeros();
  for (int64_t word = 0; word < words; word += kLanes) {
    Format::multiply_add(load(row + word), load(row + word), squares);
  }
  return 1.0F / std::sqrt(sum_of_lanes(squares) + kL2NormEpsilon);
}

class DeltaStep {
 public:
  DeltaStep(Arena& arena, const GatedDeltaRuleParams& params)
      : p_(params),
        width_(round_up(params.value_size, kPanel)),
        q_(arena.take<float>(padded(params.key_size))),
        k_(arena.take<float>(padded(params.key_size))),
        v_(arena.take<float>(width_)),
        state_(arena.take<float>(params.key_size, width_)) {}

  void run(const DeltaSequence& sequence, int64_t head) const {
    const GatedDeltaRuleArgs& args = p_.args;
    const int64_t key_head = head / (p_.value_heads / p_.key_heads);
    load_normalised(sequence.rows(args.q, key_head), p_.scale, q_);
    load_normalised(sequence.rows(args.k, key_head), 1.0F, k_);
    load_row(sequence.rows(args.v, head), p_.value_size, v_);
    const Vector decay = exp(splat(load_element(sequence.gates(args.g, head))));
    const Vector beta = splat(load_element(sequence.gates(args.beta, head)));

    // The caller's states are used in place if their rows are contiguous and a whole number of
    // panels.
    const Matrix scratch = matrix_of(state_, width_);
    Matrix before = scratch;
    if (!args.initial_state) {
      std::fill_n(state_, p_.key_size * width_, 0.0F);
    } else if (const Matrix given = sequence.state(args.initial_state, head); is_direct(given)) {
      before = given;
    } else {
      load_rows(given, p_.key_size, p_.value_size, state_, width_);
    }
    const Matrix wanted = args.final_state ? sequence.state(args.final_state, head) : scratch;
    const Matrix after = is_direct(wanted) ? wanted : scratch;
    for (int64_t column = 0; column < width_; column += kPanel) {
      update_panel(before.from(0, column), after.from(0, column), decay, beta, v_ + column);
    }
    if (after.data != wanted.data) store_rows(state_, width_, p_.key_size, p_.value_size, wanted);
    store_row(v_, p_.value_size, sequence.rows(args.output, head));
  }

 private:
  bool is_direct(const Matrix& state) const {
    return state.has_contiguous_rows() && p_.value_size == width_;
  }

  void load_normalised(const Matrix& row, float scale, float* to) const {
    load_row(row, p_.key_size, to);
    if (p_.args.l2_norm) scale *= inverse_norm<Float32>(to, p_.key_size);
    for (int64_t d = 0; d < p_.key_size; d += kLanes) store(load(to + d) * splat(scale), to + d);
  }

  // Replaces `values` with the output.
  void update_panel(Matrix before, Matrix after, Vector decay, Vector beta, float* values) const {
    const auto state_at = [&](int64_t d, int64_t column) {
      return load(reinterpret_cast<const float*>(before.address(d)) + column);
    };
    Tile<1> u;
    u.multiply_add<Float32>(LeftRows{k_, 0}, state_at, p_.key_size);
    u.for_each([&](int, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
      sum = beta * hn::NegMulAdd(decay, sum, load(values + column));
    });
    Tile<1> output;
    for (int64_t d = 0; d < p_.key_size; ++d) {
      const Vector k = splat(k_[d]);
      const Vector q = splat(q_[d]);
      output.for_each([&](int, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector state = hn::MulAdd(k, u.at(0, column), decay * state_at(d, column));
        store(state, reinterpret_cast<float*>(after.address(d)) + column);
        sum = hn::MulAdd(q, state, sum);
      });
    }
    output.store_to(values, 0);
  }

  const GatedDeltaRuleParams& p_;
  int64_t width_;
  float* q_;
  float* k_;
  float* v_;
  float* state_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
