// The inner loops of a linear layer: one band of rows times one block of weights.
#pragma once

#include <type_traits>

#include "core/function_ref.h"
#include "cpu/activations.h"
#include "cpu/quantize.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

struct BlockProduct {
  const Activations& input;
  int64_t first_row;
  int64_t rows;
  int64_t block;
  int64_t depth;
  const float* bias;  // If set, the sums start from it.
  float* sums;
  int64_t stride;
  WeightPanels::Source upcoming;  // Prefetched meanwhile.

  template <class Format>
  HWY_NOINLINE void add(const PanelBlock& weights) const {
    constexpr bool kIsPaired = std::is_same_v<Format, Int16> && kPairsInt16;
    constexpr int kRows = kIsPaired ? kPairedRows : kTallRows;
    constexpr int kStepWords = kIsPaired ? 2 : 1;
    constexpr int kUnrolledWords = kUnrolledSteps * kStepWords;
    const int64_t words = words_for<Format>(depth);
    const int64_t upcoming_in_tile = ceil_div(upcoming.rows, ceil_div(rows, kRows));
    const Word* left = input.words(first_row, block);
    const float* row_scales = input.scales(first_row, block);
    const int32_t* row_excess = input.excess(first_row, block);
    const int64_t start_stride = bias != nullptr ? 0 : stride;
    for (int64_t row = 0, fetched = 0; row < rows; row += kRows, fetched += upcoming_in_tile) {
      prefetch_rows<Cache::l2>(upcoming.matrix.from(fetched),
                               std::min(upcoming_in_tile, upcoming.rows - fetched),
                               upcoming.columns);
      Tile<kRows> tile;
      const LeftRows rows_here{left + row * kBlockWords, kBlockWords};
      const Word* next_rows = left + (row + kRows) * kBlockWords;
      const RightRows columns{weights.words, kPanel};
      const auto step = [&](int64_t word) SOLKERN_INLINE_LAMBDA {
        if constexpr (kIsPaired) {
          paired_step(tile, rows_here, columns, word);
        } else {
          tile.template step<Format>(rows_here, columns, word);
        }
      };
      int64_t word = 0;
      for (; word + kUnrolledWords <= words; word += kUnrolledWords) {
        SOLKERN_UNROLL
        for (int i = 0; i < kUnrolledWords * kRows; i += kCacheLine / sizeof(Word))
          prefetch(next_rows + word * kRows + i);
        SOLKERN_UNROLL
        for (int i = 0; i < kUnrolledWords; i += kStepWords) step(word + i);
      }
      for (; word < words; word += kStepWords) step(word);
      float* to = sums + row * stride;
      const float* start = bias != nullptr ? bias : to;
      tile.for_each([&](int r, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector before = load(start + r * start_stride + column);
        if constexpr (kIsPaired) {
          sum = without_excess(sum, row_excess[row + r], weights.excess + column);
        }
        if constexpr (std::is_same_v<Format, Int16>) {
          const Vector scaled = Format::to_float(sum) * load(weights.scales + column);
          sum = hn::MulAdd(scaled, splat(row_scales[row + r]), before);
        } else {
          sum = sum + before;
        }
      });
      tile.store_to(to, stride);
    }
  }

  // Rows that int16 would serve badly use exact_weights(). No row's result depends on another's.
  void add_int16(const PanelBlock& weights, FunctionRef<const float*()> exact_weights) const {
    int64_t exact_rows[kBandRows];
    int64_t count = 0;
    const float* row_scales = input.scales(first_row, block);
    for (int64_t row = 0; row < rows; ++row) {
      if (weights.needs_float32 || row_scales[row] == kNeedsFloat32) exact_rows[count++] = row;
    }
    if (count < rows) {
      add<Int16>(weights);
    } else if (bias != nullptr) {
      for (int64_t row = 0; row < rows; ++row) std::copy_n(bias, kPanel, sums + row * stride);
    }
    if (count > 0) add_exact(exact_weights(), exact_rows, count);
  }

  HWY_NOINLINE void add_exact(const float* weights, const int64_t* listed, int64_t count) const {
    for (int64_t first = 0; first < count; first += kTallRows) {
      const float* gathered[kTallRows];
      SOLKERN_UNROLL
      for (int r = 0; r < kTallRows; ++r) {
        const int64_t row = listed[std::min(first + r, count - 1)];
        gathered[r] = input.row(first_row + row) + block * kMostBlockDepth;
      }
      const auto left = [&](int r, int64_t at) { return splat(gathered[r][at]); };
      Tile<kTallRows> tile;
      tile.multiply_add<Float32>(left, RightRows{weights, kPanel}, depth);
      tile.for_each([&](int r, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        if (first + r >= count) return;
        float* to = sums + listed[first + r] * stride + column;
        store(load(to) + sum, to);
      });
    }
  }
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
