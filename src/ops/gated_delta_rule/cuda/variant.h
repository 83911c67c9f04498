#pragma once

#include "solkern/gated_delta_rule.h"

namespace solkern::cuda {

// All that the benchmark's variant changes, as data. The kernels follow one formula, in which the
// state decays by exp(d).
class DeltaVariant {
 public:
  DeltaVariant(DeltaRuleVariant variant, unsigned key_heads, unsigned value_heads)
      : key_heads_(key_heads), key_head_stride_(value_heads / key_heads) {
    if (variant == DeltaRuleVariant::benchmark) {
      key_head_stride_ = 1;
      group_member_stride_ = key_heads;
      accumulates_ = false;
    }
  }

  constexpr unsigned key_head_of(unsigned value_head) const {
    return value_head / key_head_stride_ % key_heads_;
  }

  // The n-th of the value heads that share this key head.
  constexpr unsigned value_head_of(unsigned key_head, unsigned n) const {
    return key_head * key_head_stride_ + n * group_member_stride_;
  }

  // A token's d, from its own gate and from the sum of the chunk's gates up to it.
  template <class LogDecay>
  constexpr LogDecay state_decay(LogDecay gate, LogDecay running_sum) const {
    return accumulates_ ? running_sum : gate;
  }

 private:
  unsigned key_heads_;
  unsigned key_head_stride_;
  unsigned group_member_stride_ = 1;
  bool accumulates_ = true;
};

}  // namespace solkern::cuda
