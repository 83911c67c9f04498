// Linear layers in plain float32, for the rows that float16 operands cannot be trusted with.
//
// A block takes up to eight rows at a time. A thread makes one output of all eight, and what lies
// between two layers passes through shared memory in chunks.
#pragma once

#include "cuda/gemm/epilogues.cuh"

namespace solkern::cuda::float32 {

inline constexpr int kThreads = 256;
inline constexpr int kRows = 8;
inline constexpr int kChunk = 512;

struct alignas(16) Chunk {
  float values[kRows][kChunk];
};

// Some of eight neighbouring rows: those whose bit is set, of which there is at least one.
struct RowSet {
  SOLKERN_DEVICE bool has(int i) const { return (bits >> i & 1) != 0; }
  // A row that is left out stands for one that is not, so that any may be read.
  SOLKERN_DEVICE int64_t row(int i) const { return first + (has(i) ? i : 31 - __clz(bits)); }

  int first;
  unsigned bits;
};

// Calls visit(RowSet) for the rows from `first` on whose bits are set.
template <class Visitor>
SOLKERN_DEVICE void for_each_set(int first, unsigned bits, Visitor visit) {
#pragma unroll 1
  for (; bits != 0; bits >>= kRows, first += kRows) {
    const RowSet rows = {first, bits % (1U << kRows)};
    if (rows.bits != 0) visit(rows);
  }
}

SOLKERN_DEVICE float* row_of(const View<2>& matrix, int64_t row) {
  return address_of<float>(matrix, row);
}

// The products of `weight` with each input_row(i), over `count` elements, rounded up to four.
template <class InputRow>
SOLKERN_DEVICE Run<kRows> dot(const float* weight, int count, InputRow input_row) {
  const float* inputs[kRows];
  SOLKERN_UNROLL
  for (int i = 0; i < kRows; ++i) inputs[i] = input_row(i);
  Run<kRows> sums = Run<kRows>::all(0);
#pragma unroll 1
  for (int k = 0; k < count; k += 4) {
    const Run<4> weights = Run<4>::load(weight, DType::float32, k);
    SOLKERN_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Run<4> x = Run<4>::load(inputs[i], DType::float32, k);
      SOLKERN_UNROLL
      for (int j = 0; j < 4; ++j) sums[i] = fmaf(x[j], weights[j], sums[i]);
    }
  }
  return sums;
}

SOLKERN_DEVICE float bias_of(const Float32Layer& layer, int output) {
  return layer.bias != nullptr ? layer.bias[output] : 0;
}

// One output of layer(x), for each row.
SOLKERN_DEVICE Run<kRows> output_of(const Float32Layer& layer, int output, const View<2>& x,
                                    RowSet rows) {
  const float bias = bias_of(layer, output);
  return map([&](float sum) { return sum + bias; },
             dot(layer.weight + output * layer.stride, layer.inputs,
                 [&](int i) { return row_of(x, rows.row(i)); }));
}

// chunk = outputs(column), for `count` columns. The whole block calls this and the next two.
template <class Outputs>
SOLKERN_DEVICE void fill(Chunk& chunk, int count, Outputs outputs) {
#pragma unroll 1
  for (int column = thread_index(); column < count; column += kThreads) {
    const Run<kRows> values = outputs(column);
    SOLKERN_UNROLL
    for (int i = 0; i < kRows; ++i) chunk.values[i][column] = values[i];
  }
  __syncthreads();
}

// Adds the share of the layer's inputs from `first` on, which the chunk holds, to the target. The
// first chunk starts from the bias and the optional residual instead.
SOLKERN_DEVICE void add_chunk(const Float32Layer& layer, const Chunk& chunk, int first, int count,
                              const View<2>& residual, const View<2>& target, RowSet rows) {
  const View<2>& before = first == 0 ? residual : target;
#pragma unroll 1
  for (int output = thread_index(); output < layer.outputs; output += kThreads) {
    const Run<kRows> sums = dot(layer.weight + output * layer.stride + first, count,
                                [&](int i) { return chunk.values[i]; });
    const float bias = first == 0 ? bias_of(layer, output) : 0;
    SOLKERN_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if (!rows.has(i)) continue;
      const float added = before.data != nullptr ? row_of(before, rows.first + i)[output] : 0;
      row_of(target, rows.first + i)[output] = sums[i] + bias + added;
    }
  }
  __syncthreads();
}

}  // namespace solkern::cuda::float32
