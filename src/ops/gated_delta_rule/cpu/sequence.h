// One sequence's tokens, gates and states in the delta rule's tensors.
#pragma once

#include "cpu/math.h"
#include "cpu/states.h"
#include "ops/gated_delta_rule/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

class DeltaSequence {
 public:
  DeltaSequence(const GatedDeltaRuleParams& params, int64_t n)
      : p_(params),
        args_(params.args),
        range_(params.sequences.range(n)),
        slots_(params.pool, n, range_.length) {}

  int64_t length() const { return range_.length; }
  const SequenceSlots& slots() const { return slots_; }
  // Decided by the sequence alone, so that its bits do not depend on the rest of the batch.
  bool takes_steps() const {
    return (length() == 1 || p_.pool.speculates()) && !slots_.is_padding() &&
           args_.variant == DeltaRuleVariant::models;
  }

  // [tokens, head size] of q, k, v or the output
  Matrix rows(const Tensor& tensor, int64_t head) const {
    return matrix_of(tensor, {range_.item, kRow, head, kColumn}).from(range_.start);
  }

  // [K, V]. Each is null if there is no such state.
  Matrix initial_state(int64_t head) const {
    if (slots_.starts_from_zero()) return {};
    return matrix_of(args_.initial_state, {slots_.source(), head, kRow, kColumn});
  }
  Matrix stored_state(int64_t slot, int64_t head) const {
    return slot >= 0 ? matrix_of(args_.final_state, {slot, head, kRow, kColumn}) : Matrix{};
  }

  // The log decays and β of `count` tokens, with zeros to a whole vector.
  void load_gates(int64_t head, int64_t first, int64_t count, float* g, float* beta) const {
    const auto load_or = [&](float otherwise, const Tensor& gates, float* to) {
      if (!gates) return static_cast<void>(std::fill_n(to, round_up(count, kLanes), otherwise));
      const Matrix all = matrix_of(gates, {range_.item, kColumn, head});
      load_row(all.from(0, range_.start + first), count, to);
    };
    const auto of_head = [&](const Tensor& tensor) {
      return splat(tensor ? load_element(matrix_of(tensor, {head})) : 0.0F);
    };
    load_or(0, args_.g, g);
    load_or(1, args_.beta, beta);
    const Vector a_log = of_head(args_.a_log);
    const Vector bias = of_head(args_.dt_bias);
    for (int64_t i = 0; i < count; i += kLanes) {
      Vector decay = load(g + i);
      Vector strength = load(beta + i);
      if (args_.a_log) decay = hn::Neg(exp(a_log)) * softplus(decay + bias);
      if (p_.beta_limit != 0)
        strength = splat(p_.beta_limit) / (splat(1.0F) + exp(hn::Neg(strength)));
      const auto is_token = hn::FirstN(kFloat, static_cast<size_t>(std::min(count - i, kLanes)));
      store(hn::IfThenElseZero(is_token, decay), g + i);
      store(hn::IfThenElseZero(is_token, strength), beta + i);
    }
  }

 private:
  const GatedDeltaRuleParams& p_;
  const GatedDeltaRuleArgs& args_;
  Sequences::Range range_;
  SequenceSlots slots_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
