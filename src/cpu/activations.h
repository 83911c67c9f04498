// The input of a linear layer: float32 rows, and the same rows as a left operand.
#pragma once

#include "cpu/convert.h"
#include "cpu/quantize.h"
#include "cpu/weight_panels.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Rows are packed, and multiplied, in bands of this many.
inline constexpr int64_t kBandRows = int64_t{16} * kTileRows;

// Float32 rows in a workspace.
struct FloatRows {
  FloatRows(Arena& arena, int64_t rows, int64_t max_width)
      // One more cache line keeps rows whose width is a power of two out of each other's cache
      // sets.
      : stride(padded(max_width) + 16), values(arena.take<float>(rows, stride)) {}

  float* row(int64_t index) const { return values + index * stride; }

  int64_t stride;
  float* values;
};

// Words lie as [band][block][row in band][kBlockWords], the order in which products read them.
class Activations {
 public:
  Activations(Arena& arena, Arithmetic arithmetic, int64_t max_rows, int64_t max_width);

  // Sets the size. pack() must then be called on each part of each row, once it holds its values.
  void reset(int64_t rows, int64_t width) {
    rows_ = rows;
    width_ = width;
    blocks_ = ceil_div(width, block_depth(arithmetic_));
  }
  // `begin` is a multiple of kMaxBlockDepth, and so is `end` unless it is the width.
  void pack(int64_t index, int64_t begin, int64_t end) const;
  void pack(int64_t index) const { pack(index, 0, width_); }

  int64_t rows() const { return rows_; }
  int64_t width() const { return width_; }
  int64_t stride() const { return floats_.stride; }
  float* row(int64_t index) const { return floats_.row(index); }
  // The later rows of the same band follow in memory.
  Word* words(int64_t row, int64_t block) const { return words_ + slot(row, block) * kBlockWords; }
  // How far a word of a row lies from the row's first.
  static constexpr int64_t word_in_row(uint64_t word) {
    return static_cast<int64_t>(word + word / kBlockWords * kBlockWords * (kSlotsInBlock - 1));
  }
  // For int16 only.
  BlockStatistics* statistics(int64_t row, int64_t block) const {
    return statistics_ + slot(row, block);
  }

 private:
  // One more keeps a row's blocks out of each other's cache sets.
  static constexpr int64_t kSlotsInBlock = kBandRows + 1;

  int64_t slot(int64_t row, int64_t block) const {
    return (row / kBandRows * blocks_ + block) * kSlotsInBlock + row % kBandRows;
  }

  Arithmetic arithmetic_;
  FloatRows floats_;
  Word* words_;
  BlockStatistics* statistics_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
