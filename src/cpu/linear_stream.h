// A linear layer for a few rows: float32 dot products with weights read in place, once.
#pragma once

#include "cpu/activations.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

inline constexpr int kStreamedOutputs = 4;

// Each register sums one (row, output) pair along the lanes.
template <int kRows, class T>
HWY_INLINE void dot_rows(
    const Activations& input, int64_t first_row, const T* const* weights,
    // NOLINTNEXTLINE(readability-non-const-parameter): a lambda writes the sums.
    int64_t prefetch_bytes, const float* bias, float* sums, int64_t stride) {
  // A register sums only this many inputs, so that a large term cannot absorb very many small ones.
  constexpr int64_t kSpan = 512 * kLanes;
  for (int64_t begin = 0; begin < input.width(); begin += kSpan) {
    Tile<kRows, kStreamedOutputs> tile;
    const auto step = [&](int64_t at, auto load_weight) SOLKERN_INLINE_LAMBDA {
      Vector loaded[kStreamedOutputs];
      SOLKERN_UNROLL
      for (int output = 0; output < kStreamedOutputs; ++output) {
        prefetch(reinterpret_cast<const std::byte*>(weights[output] + at) + prefetch_bytes);
        loaded[output] = load_weight(weights[output] + at);
      }
      tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(load(input.row(first_row + row) + at), loaded[column / kLanes], sum);
      });
    };
    const int64_t end = std::min(begin + kSpan, input.width());
    int64_t at = begin;
    for (; at + kLanes <= end; at += kLanes) step(at, [](const T* from) { return load(from); });
    if (at < end) step(at, [&](const T* from) { return load_first(from, end - at); });
    tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
      float& total = sums[(first_row + row) * stride + column / kLanes];
      total = sum_of_lanes(sum) + (begin == 0 ? bias[column / kLanes] : total);
    });
  }
}

// `weight` has contiguous rows. `bias` and `sums` have room for a multiple of kStreamedOutputs.
inline void multiply_in_place(const Activations& input, const Matrix& weight, int64_t outputs,
                              const float* bias, float* sums, int64_t stride) {
  constexpr int kManyRows = kRegisters / 8;
  with_element_type(weight.dtype, [&]<class T>() {
    for (int64_t first = 0; first < outputs; first += kStreamedOutputs) {
      const T* weights[kStreamedOutputs];
      for (int i = 0; i < kStreamedOutputs; ++i) {
        weights[i] = reinterpret_cast<const T*>(weight.address(std::min(first + i, outputs - 1)));
      }
      const int64_t ahead = kStreamedOutputs * weight.row_bytes;
      int64_t row = 0;
      for (; row + kManyRows <= input.rows(); row += kManyRows) {
        dot_rows<kManyRows>(input, row, weights, ahead, bias + first, sums + first, stride);
      }
      for (; row < input.rows(); ++row) {
        dot_rows<1>(input, row, weights, ahead, bias + first, sums + first, stride);
      }
    }
  });
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
