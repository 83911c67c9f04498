// The register tile that every product is made of.
#pragma once

#include "cpu/formats.h"
#include "cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// A panel is the columns that one tile spans. A tile of six rows leaves just enough registers for
// the operands: 24 sums + 4 right + 1 left of 32 registers, or 12 + 2 + 1 of 16.
inline constexpr int kPanelVectors = kRegisters / 8;
inline constexpr int64_t kPanel = kPanelVectors * kLanes;
inline constexpr int kTileRows = 6;
// With 16 registers a step is so short that the loop's overhead matters.
inline constexpr int kUnrolledSteps = kRegisters == 16 ? 4 : 1;

// A left operand gives one word of one row, in every lane.
struct LeftRows {
  const Word* words;
  int64_t stride;

  HWY_INLINE Vector operator()(int row, int64_t word) const {
    return splat(words[row * stride + word]);
  }
};

// The transpose of a right operand.
struct LeftColumns {
  const Word* words;
  int64_t stride;

  HWY_INLINE Vector operator()(int row, int64_t word) const {
    return splat(words[word * stride + row]);
  }
};

// A right operand gives one word of kLanes columns.
struct RightRows {
  const Word* words;
  int64_t stride;

  HWY_INLINE Vector operator()(int64_t word, int64_t column) const {
    return load(words + word * stride + column);
  }
};

template <int kRows, int kVectors = kPanelVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    for_each([](int, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA { sum = zeros(); });
  }

  // Adds left · right, summed over `words`.
  template <class Format, class Left, class Right>
  HWY_INLINE void multiply_add(const Left& left, const Right& right, int64_t words) {
#pragma GCC unroll kUnrolledSteps
    for (int64_t word = 0; word < words; ++word) step<Format>(left, right, word);
  }

  template <class Format, class Left, class Right>
  HWY_INLINE void step(const Left& left, const Right& right, int64_t word) {
    Vector columns[kVectors];
    SOLKERN_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      columns[vector] = right(word, vector * kLanes);
    }
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector repeated = left(row, word);
      SOLKERN_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Format::multiply_add(repeated, columns[vector], sums_[row][vector]);
      }
    }
  }

  // Calls visit(row, column, sum) on each register, row by row.
  template <class Visitor>
  HWY_INLINE void for_each(Visitor visit) {
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      SOLKERN_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        visit(row, vector * kLanes, sums_[row][vector]);
      }
    }
  }

  HWY_INLINE Vector& at(int row, int64_t column) { return sums_[row][column / kLanes]; }

  HWY_INLINE void store_to(float* to, int64_t stride) {
    for_each([=](int row, int64_t column, Vector& sum)
                 SOLKERN_INLINE_LAMBDA { store(sum, to + row * stride + column); });
  }

  // Stores the sums, each row times its factor, as rows of a right operand.
  template <class Format, class Factor>
  HWY_INLINE void store_as_right(Word* to, int64_t stride, Factor factor) {
    static_assert(kRows % 2 == 0);
    for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
      if (row % 2 == 0) return;
      store_right<Format>(at(row - 1, column) * splat(factor(row - 1)), sum * splat(factor(row)),
                          to + column, row - 1, stride);
    });
  }

 private:
  Vector sums_[kRows][kVectors];
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
