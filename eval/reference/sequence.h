// What the references of the recurrent ops share.
#pragma once

#include "reference/reference.h"

namespace solkern::reference {

double softplus(double x);
double silu(double x);
double element_or(double otherwise, const Tensor& tensor, std::initializer_list<int64_t> index);

// Sequence n's tokens, and the state that it starts from.
struct Sequence {
  Sequence(const Tensor& cu_seqlens, int64_t tokens, const Tensor& state_indices,
           const PoolOptions& pool, int64_t n);

  bool is_padding() const { return slot < 0; }
  // One head of it, where `states` is absent or [slots, heads, rows, columns]. Without an axis of
  // heads, `head` is 0.
  Array start(const Tensor& states, int64_t head, int64_t rows, int64_t columns) const;

  int64_t item;
  int64_t begin;
  int64_t end;
  int64_t slot;
  bool has_state;
};

// Sets the n-th run of state.rows() rows.
void set_head(Array& states, int64_t n, const Array& state);

}  // namespace solkern::reference
