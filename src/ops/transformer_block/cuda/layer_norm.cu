// y = (x − mean) / √(variance + ε) ∘ weight + bias, as a product's operand.
//
// A warp or a block holds a row in registers. The mean is removed before the variance is summed,
// for rows far from zero. If an attention layer wrote the row, its splits are joined here first,
// and in a float32 call the layer is checked for underflow.
#include "cuda/gemm/held_row.cuh"
#include "cuda/gemm/split_k.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/transformer_block/cuda/layer_norm.h"

namespace solkern::cuda {
namespace {

struct AttentionLimits {
  bool is_exceeded;     // Whatever the row holds.
  float least_trusted;  // Of the row's channels.
};

// Underflow in a query and a key moves their logit by at most 3·2^-10·√(head size) times their
// scales. Within the limit, that is under 2^-11.
SOLKERN_DEVICE AttentionLimits limits_of(const AttentionCheck& check, int row) {
  if (check.marks.words == nullptr) return {false, 0};
  const AttentionLayers& layers = check.layers;
  const int item = row / check.marks.tokens;
  const float query_norm = check.query_norms[item];
  const float source_norm = check.source_norms[item];
  const float q = output_bound(layers.query.layer, query_norm);
  const float k = output_bound(layers.key.layer, source_norm);
  const float v = output_bound(layers.value.layer, source_norm);
  const float limit = 0.125F * reciprocal_root(static_cast<float>(layers.head_size));
  const float largest = fmaxf(fmaxf(query_norm, source_norm), fmaxf(q, fmaxf(k, v)));
  return {Scale(q).inverse() * Scale(k).inverse() > limit || is_too_large(largest),
          least_trusted_output(layers.out, v, layers.keys)};
}

SOLKERN_DEVICE void mark_item(const GuardMarks& marks, int row) {
  marks.words[GuardMarks::kFirstItem + row / marks.tokens] = 1;
  marks.words[GuardMarks::kAnyItem] = 1;
}

// The weights and biases come in two halves, to spare registers.
template <class Held>
SOLKERN_DEVICE void normalise(const LayerNormParams& p, const Held& held, typename Held::Runs& runs,
                              int first, float mean, float factor) {
  constexpr int kHalf = Held::kRuns / 2;
  SOLKERN_UNROLL
  for (int half = 0; half < Held::kRuns; half += kHalf) {
    const auto column = [&](int i) { return first + (half + i) * Held::kStep; };
    const auto is_wanted = [&](int i) { return held.has(first, half + i); };
    if (!is_wanted(0)) break;
    Run<4> weights[kHalf];
    Run<4> biases[kHalf];
    load_runs_or(1, weights, p.norm.weight.data, p.norm.weight.dtype, column, is_wanted);
    load_runs_or(0, biases, p.norm.bias.data, p.norm.bias.dtype, column, is_wanted);
    SOLKERN_UNROLL
    for (int i = 0; i < 4 * kHalf; ++i) {
      float& x = runs[half + i / 4][i % 4];
      const float y = (x - mean) * factor * weights[i / 4][i % 4] + biases[i / 4][i % 4];
      x = column(i / 4) + i % 4 < p.width ? y : 0;
    }
  }
}

template <class Held>
SOLKERN_DEVICE void normalise_row(const LayerNormParams& p, int row, Held held) {
  const auto load = [&](typename Held::Runs& runs, int first) {
    load_runs(
        runs, p.x.data, p.x.dtype,
        [&](int i) { return offset_of(p.x, row) + first + i * Held::kStep; },
        [&](int i) { return held.has(first, i); });
  };
  const auto width = static_cast<float>(p.width);
  float sum = 0;
  held.pass(load,
            [&](const Run<4>& run, int64_t) { sum += (run[0] + run[1]) + (run[2] + run[3]); });
  const AttentionLimits limits = limits_of(p.check, row);
  const float mean = __fdividef(held.template sum<0>(sum), width);

  float squares = 0;
  float untrusted = 0;
  held.pass_again(load, [&](const Run<4>& run, int column) {
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (column + i >= p.width) continue;
      squares += (run[i] - mean) * (run[i] - mean);
      if (fabsf(run[i] - mean) < limits.least_trusted) ++untrusted;
    }
  });
  const float factor =
      reciprocal_root(__fdividef(held.template sum<1>(squares), width) + p.epsilon);
  // A few channels are small by chance. Counting them keeps huge ones from hiding the rest.
  if (p.check.marks.words != nullptr) {
    const bool is_spoilt = 16 * held.template sum<2>(untrusted) > width || limits.is_exceeded;
    if (is_spoilt && held.leads()) mark_item(p.check.marks, row);
  }

  const auto load_normalised = [&](typename Held::Runs& runs, int first) {
    if (!Held::kFits) load(runs, first);
    normalise(p, held, runs, first, mean, factor);
  };
  const float peak = held.peak(load_normalised);
  if (p.target.scales != nullptr) {
    const float norm = held.store_scaled(load_normalised, peak, p.target, row);
    if (held.leads()) record_norm(p.norms, row, norm);
  } else {
    held.pass_again(load_normalised, [&](const Run<4>& y, int64_t column) {
      y.store(p.target.data + row * p.target.stride, p.target_dtype, column);
    });
  }
}

__global__ void __launch_bounds__(RowBlocks::kThreads, 4)
    layer_norm(const __grid_constant__ LayerNormParams p) {
  follow_earlier_launch();
  const int row = held_row_index(static_cast<int>(blockIdx.x), p.takes_block());
  if (row >= p.rows) return;
  const int columns = (p.width + kVector - 1) / kVector * kVector;
  if (p.unjoined.sums != nullptr) {
    join_splits<RowBlocks::kThreads, 3>(p.unjoined, row * columns, (row + 1) * columns);
    __syncthreads();
  }
  if (columns <= RowBlocks::kColumnsInBlock) {
    constexpr int kRuns = RowBlocks::kColumnsInWarp / (4 * kWarpSize);
    normalise_row(p, row, HeldRow<kRuns, true>(columns, p.takes_block()));
  } else {
    normalise_row(p, row, HeldRow<4, false>(columns, true));
  }
}

}  // namespace

Kernel<LayerNormParams> layer_norm_kernel() { return {layer_norm, RowBlocks::kThreads}; }

}  // namespace solkern::cuda
