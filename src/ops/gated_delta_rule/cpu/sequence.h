// Where one sequence's tokens and states lie in the delta rule's tensors.
#pragma once

#include "core/views.h"
#include "ops/gated_delta_rule/params.h"

namespace solkern::cpu {

class DeltaSequence {
 public:
  DeltaSequence(const GatedDeltaRuleParams& params, int64_t n)
      : args_(params.args),
        item_(args_.cu_seqlens ? 0 : n),
        start_(args_.cu_seqlens ? index_at(args_.cu_seqlens, n) : 0),
        length_(args_.cu_seqlens ? index_at(args_.cu_seqlens, n + 1) - start_ : params.tokens),
        slot_(args_.state_indices ? index_at(args_.state_indices, n) : n) {}

  int64_t length() const { return length_; }
  bool is_padding() const { return slot_ < 0; }
  // Decided by the sequence alone, so that its bits do not depend on the rest of the batch.
  bool takes_one_step() const {
    return length_ == 1 && !is_padding() && args_.variant == DeltaRuleVariant::models;
  }

  // [tokens, head size] of q, k, v or the output
  Matrix rows(const Tensor& tensor, int64_t head) const {
    return matrix_of(tensor, {item_, kRow, head, kColumn}).from(start_);
  }
  // [1, tokens] of g or beta
  Matrix gates(const Tensor& tensor, int64_t head) const {
    return matrix_of(tensor, {item_, kColumn, head}).from(0, start_);
  }
  // [K, V] of either state
  Matrix state(const Tensor& tensor, int64_t head) const {
    return matrix_of(tensor, {slot_, head, kRow, kColumn});
  }

 private:
  const GatedDeltaRuleArgs& args_;
  int64_t item_;
  int64_t start_;
  int64_t length_;
  int64_t slot_;
};

}  // namespace solkern::cpu
