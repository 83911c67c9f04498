// The ops that models use, at the sizes at which libraries are compared. Activations and weights
// are bfloat16, and states are float32. Each problem's first case is its smallest.
#pragma once

#include "problems/problem.h"
#include "reference/reference.h"

namespace solkern::eval::serving {

Problem delta_rule();
Problem delta_step();
Problem delta_drafts();
Problem ssd_scan();
Problem ssd_step();
Problem ssd_drafts();
Problem ssd_diagonal();
Problem causal_conv1d();
Problem mla_decode();
Problem mla_drafts();
Problem mla_float8();
Problem gated_mlp();
Problem transformer_block();

// What a recurrent layer's convolution and SiLU give: mostly positive, so rows are correlated.
RowFill silu_of_normal();

// Entry `index` of an axis, which stays as an axis of size 1.
inline Tensor entry(const Tensor& tensor, int axis, int64_t index) {
  return tensor.sliced(axis, index, index + 1);
}

// A recurrence's heads are independent, so a sample of them can be followed through all tokens.
// Returns the rows of an output [batch, tokens, heads, ...] and of states [batch, heads, ...].
std::vector<Expected> expect_sampled_heads(
    int64_t batch, int64_t tokens, int64_t heads, Random random,
    const std::function<reference::RecurrenceResult(int64_t item, int64_t head)>&
        reference_of_head);
double sampled_heads_bytes(double tokens);

// One head of the problem's initial state, if it has one.
inline Tensor start_of(const Views& tensors, int64_t item, int64_t head) {
  if (!tensors.contains("initial_state")) return {};
  return entry(entry(tensors.at("initial_state"), 0, item), 1, head);
}

// From a recurrence's step: four draft tokens of each sequence, with a slot for each token's state.
// The states become [batch, tokens, ...], of which as_pool gives the ops' view.
Problem with_drafts(Problem step);
MutableTensor as_pool(const MutableTensor& states);

// `reference_of_head` gets one head of a sequence's first `tokens`, and that head's first state.
std::vector<Expected> expect_drafts(
    const Views& tensors, Random random,
    const std::function<reference::RecurrenceResult(int64_t item, int64_t head, int64_t tokens,
                                                    const Tensor& start)>& reference_of_head);

}  // namespace solkern::eval::serving
