// A guard's steps for the feed-forward layers. The whole block calls each.
#pragma once

#include "cuda/gemm/feed_forward_guard.h"
#include "cuda/gemm/float32_layers.cuh"
#include "cuda/gemm/split_k.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE int first_own_row(const FeedForwardGuard& p) {
  return static_cast<int>(blockIdx.x) * p.rows_in_block;
}

SOLKERN_DEVICE int own_rows(const FeedForwardGuard& p) {
  return min(p.rows_in_block, p.rows - first_own_row(p));
}

SOLKERN_DEVICE void join_own_rows(const FeedForwardGuard& p) {
  if (p.unjoined.sums == nullptr) return;
  const unsigned begin = first_own_row(p) * p.unjoined.outputs;
  join_splits<float32::kThreads, 2>(p.unjoined, begin, begin + own_rows(p) * p.unjoined.outputs);
  __syncthreads();
}

// Returns a bit for each own row whose root mean square is under the least trusted output. Eight
// lanes sum a row's squares until there are enough, which the first 32 columns nearly always give.
// A row with NaN passes, since float32 would not mend it.
// bound_for(the norm of a row of x) bounds that row's inputs of `down`.
template <class Bound>
SOLKERN_DEVICE unsigned find_untrusted_rows(const FeedForwardGuard& p, Bound bound_for) {
  constexpr int kLanes = float32::kThreads / FeedForwardGuard::kMostRowsInBlock;
  const int own = thread_index() / kLanes;
  const int row = first_own_row(p) + min(own, own_rows(p) - 1);
  const int outputs = p.down.float32.outputs;
  const auto load = [&](int first) {
    const int column = first + thread_index() % kLanes * 4;
    return column < outputs ? Run<4>::load(float32::row_of(p.output, row), DType::float32, column)
                            : Run<4>::all(0);
  };
  Run<4> run = load(0);
  const float norm = p.input_norms[row];
  const float bound = bound_for(norm);
  const float unit = reciprocal(least_trusted_output(p.down, bound));
  const auto enough = static_cast<float>(outputs);
  float squares = 0;
#pragma unroll 1
  for (int next = 4 * kLanes;; next += 4 * kLanes) {
    float part = 0;
    for (const float value : run.values) part += (value * unit) * (value * unit);
    squares += sum_over_lanes<1, kLanes>(part);
    if (next >= outputs || !__any_sync(kAllLanes, squares < enough)) break;
    run = load(next);
  }

  __shared__ int is_untrusted[FeedForwardGuard::kMostRowsInBlock];
  if (thread_index() % kLanes == 0) {
    is_untrusted[own] =
        own < own_rows(p) && (squares < enough || is_too_large(norm) || is_too_large(bound));
  }
  __syncthreads();
  return __ballot_sync(kAllLanes, is_untrusted[lane_index()] != 0);
}

SOLKERN_DEVICE unsigned find_untrusted_rows(const FeedForwardGuard& p) {
  return find_untrusted_rows(
      p, [&](float norm) { return gated_bound(p.gate.layer, p.up.layer, norm); });
}

SOLKERN_DEVICE void compute_feed_forward(const FeedForwardGuard& p, float32::RowSet rows,
                                         float32::Chunk& hidden) {
  using namespace float32;
#pragma unroll 1
  for (int first = 0; first < p.down.float32.inputs; first += kChunk) {
    const int count = min(kChunk, p.down.float32.inputs - first);
    fill(hidden, count, [&](int column) {
      return gated(output_of(p.gate.float32, first + column, p.x, rows),
                   output_of(p.up.float32, first + column, p.x, rows), p.activation);
    });
    add_chunk(p.down.float32, hidden, first, count, p.residual, p.output, rows);
  }
}

}  // namespace solkern::cuda
