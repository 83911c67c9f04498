// Computes again, in float32, the single outputs of a linear layer that int16 did not make accurate
// enough. No output's result depends on another's.
#pragma once

#include <bit>

#include "cpu/linear_block.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// `row` is padded with zeros to a whole vector.
template <class T>
HWY_INLINE float dot(const float* row, const T* weights, int64_t count) {
  constexpr int kChains = 4;
  Tile<1, kChains> sums;
  int64_t at = 0;
  for (; at + kChains * kLanes <= count; at += kChains * kLanes) {
    sums.for_each([&](int, int64_t offset, Vector& sum) SOLKERN_INLINE_LAMBDA {
      sum = hn::MulAdd(load(row + at + offset), load(weights + at + offset), sum);
    });
  }
  Vector total = zeros();
  for (; at < count; at += kLanes) {
    total = hn::MulAdd(load(row + at), load_first(weights + at, count - at), total);
  }
  sums.for_each([&](int, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA { total = total + sum; });
  return sum_of_lanes(total);
}

// One band of rows by one panel of outputs.
struct Float32Fallback {
  const Activations& input;
  int64_t first_row;
  int64_t rows;
  Matrix weight;  // The panel's rows of it.
  int64_t columns;
  const float* bias;
  float* sums;
  int64_t stride;

  // `gathered` has room for one padded row of the weight.
  HWY_NOINLINE void run(const Margins& margins, float* gathered) const {
    static_assert(kPanel <= 64);
    struct FailedRow {
      int64_t row;
      uint64_t columns;  // One bit each.
    };
    FailedRow failed[kBandRows];
    int64_t count = 0;
    uint64_t failed_columns = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (!margins.is_tested[row]) continue;
      const uint64_t bits = ~passed_columns(margins.values[row]) & (~uint64_t{0} >> (64 - columns));
      failed[count] = {row, bits};
      count += bits != 0 ? 1 : 0;
      failed_columns |= bits;
    }
    for (; failed_columns != 0; failed_columns &= failed_columns - 1) {
      const int column = std::countr_zero(failed_columns);
      Matrix weights = weight.from(column);
      if (!weights.has_contiguous_rows()) {
        load_row(weights, input.width(), gathered);
        weights = matrix_of(gathered, 0);
      }
      with_element_type(weights.dtype, [&]<class T>() {
        for (int64_t i = 0; i < count; ++i) {
          if ((failed[i].columns >> column & 1) == 0) continue;
          sums[failed[i].row * stride + column] =
              bias[column] + dot(input.row(first_row + failed[i].row),
                                 reinterpret_cast<const T*>(weights.data), input.width());
        }
      });
    }
  }

 private:
  static HWY_INLINE uint64_t passed_columns(const float* margins) {
    uint64_t bits = 0;
    SOLKERN_UNROLL
    for (int64_t column = 0; column < kPanel; column += kLanes) {
      uint64_t lanes = 0;
      hn::StoreMaskBits(kFloat, load(margins + column) >= zeros(),
                        reinterpret_cast<uint8_t*>(&lanes));
      bits |= lanes << column;
    }
    return bits;
  }
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
