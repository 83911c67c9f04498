// The inner loops of a linear layer: one band of rows times one block of weights.
#pragma once

#include <type_traits>

#include "cpu/activations.h"
#include "cpu/quantize.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// For int16: each output's allowed error less its expected error, summed over the blocks so far. An
// output that ends below zero, or NaN, must be computed in float32.
struct Margins {
  HWY_ALIGN float values[kBandRows][kPanel];
  // False while the operands' statistics alone have shown every block of the row to be accurate.
  // The row's values are then unset.
  bool is_tested[kBandRows];
};

struct BlockProduct {
  const Activations& input;
  int64_t first_row;
  int64_t rows;
  int64_t block;
  const WeightPanels& weight;
  const float* bias;  // Set for the first block, whose sums start from it.
  float* sums;
  int64_t stride;
  Margins& margins;
  float tolerance;
  WeightPanels::Source upcoming;  // Prefetched meanwhile.

  template <class Format>
  HWY_NOINLINE void add(const PanelBlock& weights) const {
    constexpr bool kIsInt16 = std::is_same_v<Format, Int16>;
    constexpr bool kIsPaired = kIsInt16 && kPairsInt16;
    constexpr int kRows = kIsPaired ? kPairedRows : kTileRows;
    constexpr int kStepWords = kIsPaired ? 2 : 1;
    constexpr int kUnrolledWords = kUnrolledSteps * kStepWords;
    const int64_t words = words_for<Format>(weight.depth(block));
    const int64_t upcoming_in_tile = ceil_div(upcoming.rows, ceil_div(rows, kRows));
    const Word* left = input.words(first_row, block);
    const BlockStatistics* row_statistics = input.statistics(first_row, block);
    const int64_t start_stride = bias != nullptr ? 0 : stride;
    if (kIsInt16 && block == 0) std::fill_n(margins.is_tested, kBandRows, false);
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
      if constexpr (kIsInt16) {
        add_scaled(tile, row, row_statistics + row, weights, {start, start_stride}, to);
      } else {
        tile.for_each([&](int r, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
          sum = sum + load(start + r * start_stride + column);
        });
        tile.store_to(to, stride);
      }
    }
  }

 private:
  // Stores `before` plus a tile of integer sums, and updates their margins.
  //
  // The allowed error is the tolerance times the larger of two lower bounds on Σ|a·b|. One is the
  // product's own magnitude. The other holds where a product cancels by chance: over n elements,
  // Σ|a·b| ≥ n·(mean·mean − deviation·deviation). It is divided by √n, to the size that a sum of
  // such terms has when their signs are random.
  template <int kRows>
  HWY_INLINE void add_scaled(Tile<kRows>& tile, int64_t tile_row,
                             const BlockStatistics* row_statistics, const PanelBlock& weights,
                             RightRows before, float* to) const {
    const float allowed = tolerance;
    const int64_t to_stride = stride;
    Margins& band = margins;
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const BlockStatistics& of_row = row_statistics[row];
      const Vector row_scale = splat(of_row.scale);
      const int32_t correction = of_row.correction;
      SOLKERN_UNROLL
      for (int64_t column = 0; column < kPanel; column += kLanes) {
        Vector& product = tile.at(row, column);
        product =
            Int16::to_float(winograd_corrected(product, correction, weights.corrections + column));
        store(hn::MulAdd(product * load(weights.scales + column), row_scale, before(row, column)),
              to + row * to_stride + column);
      }

      const float overlap =
          of_row.mean * weights.min_mean - of_row.deviation * weights.max_deviation;
      const float row_error = of_row.random_error + of_row.systematic_error;
      float* margin = band.values[tile_row + row];
      if (!band.is_tested[tile_row + row]) {
        if (allowed * overlap >= row_error + weights.max_systematic_error) continue;
        band.is_tested[tile_row + row] = true;
        SOLKERN_UNROLL
        for (int64_t column = 0; column < kPanel; column += kLanes) store(zeros(), margin + column);
      }
      SOLKERN_UNROLL
      for (int64_t column = 0; column < kPanel; column += kLanes) {
        const Vector magnitude = hn::Max(hn::Abs(tile.at(row, column)), splat(overlap));
        const Vector error = splat(row_error) + load(weights.systematic_errors + column);
        const Vector gain = hn::MulSub(magnitude, splat(allowed), error);
        store(hn::MulAdd(gain * load(weights.scales + column), row_scale, load(margin + column)),
              margin + column);
      }
    }
  }
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
