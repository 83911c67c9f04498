#include "reference/sequence.h"

#include <algorithm>
#include <cmath>

namespace solkern::reference {

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double silu(double x) { return x / (1 + std::exp(-x)); }

double element_or(double otherwise, const Tensor& tensor, std::initializer_list<int64_t> index) {
  return tensor ? read_element(tensor, index) : otherwise;
}

Sequence::Sequence(const Tensor& cu_seqlens, int64_t tokens, const Tensor& state_indices,
                   const PoolOptions& pool, int64_t n)
    : item(cu_seqlens ? 0 : n),
      begin(cu_seqlens ? read_index(cu_seqlens, n) : 0),
      end(cu_seqlens ? read_index(cu_seqlens, n + 1) : tokens),
      slot(n),
      has_state(element_or(1, pool.has_initial_state, {n}) != 0) {
  if (state_indices.rank() == 1) slot = read_index(state_indices, n);
  if (state_indices.rank() == 2) {
    const auto accepted = static_cast<int64_t>(element_or(1, pool.num_accepted_tokens, {n}));
    slot = begin < end ? static_cast<int64_t>(read_element(state_indices, {n, accepted - 1})) : -1;
  }
  if (state_indices && slot == pool.pad_slot_id) slot = -1;
}

Array Sequence::start(const Tensor& states, int64_t head, int64_t rows, int64_t columns) const {
  if (!states || !has_state) return {rows, columns};
  const int64_t heads = states.rank() == 4 ? states.shape()[1] : 1;
  return read_rows(states, consecutive((slot * heads + head) * rows, rows));
}

void set_head(Array& states, int64_t n, const Array& state) {
  for (int64_t row = 0; row < state.rows(); ++row)
    std::copy(state[row].begin(), state[row].end(), states[n * state.rows() + row].begin());
}

}  // namespace solkern::reference
