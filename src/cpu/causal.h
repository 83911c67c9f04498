// The lower triangles that the delta rule and SSD share: products of a chunk's tokens with earlier
// ones, and the decay between them.
#pragma once

#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Triangles are cut into strips of this many columns. Each starts on the diagonal.
inline constexpr int64_t kStrip = 2 * kLanes;
// The rows of a tile over a triangle. Taller ones would spend more work above the diagonal.
inline constexpr int kCausalRows = 4;

// gram[i][j] = left[i] · right[j] for j ≤ i, and 0 in the rest of each strip. `right` is
// transposed, [words][stride]. Both need room for padded(length) tokens.
template <class Format>
void lower_gram(LeftRows left, const Word* right, int64_t words, int64_t length, float* gram,
                int64_t stride) {
  constexpr int kRows = kRegisters / 4;
  for (int64_t j = 0; j < length; j += kStrip) {
    for (int64_t i = j; i < length; i += kRows) {
      Tile<kRows, 2> tile;
      tile.template multiply_add<Format>(LeftRows{left.words + i * left.stride, left.stride},
                                         RightRows{right + j, stride}, words);
      if (i < j + kStrip) {
        tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
          const auto below = hn::Iota(kFloat, column) <= splat(static_cast<float>(i + row - j));
          sum = hn::IfThenElseZero(below, sum);
        });
      }
      tile.store_to(gram + i * stride + j, stride);
    }
  }
}

// Adds left · right to a tile whose first row is token `first`, summing for each row over the
// tokens from `first` to its own. Later tokens are left out and not multiplied by zero, which would
// carry their NaN or infinity back to earlier rows. Both operands begin at token 0.
template <class Format>
HWY_INLINE void add_diagonal_block(Tile<kCausalRows>& tile, LeftRows left, RightRows right,
                                   int64_t first) {
  SOLKERN_UNROLL
  for (int token = 0; token < kCausalRows; token += Format::kDepth) {
    const int64_t word = (first + token) / Format::kDepth;
    tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
      if (row < token) return;
      const auto visible = [&](Vector words) SOLKERN_INLINE_LAMBDA {
        if (Format::kDepth == 1 || row > token) return words;
        // The high half of each word is the next token.
        return hn::And(words, hn::BitCast(kFloat, hn::Set(kInt32, 0xFFFF)));
      };
      Format::multiply_add(visible(left(row, word)), visible(right(word, column)), sum);
    });
  }
}

// D[i][j] = exp(a[j+1] + … + a[i]) for j ≤ i. Each row comes from the one before, never from a
// difference of running sums, which would lose small steps that follow a huge one.
class Decay {
 public:
  // `log_steps` is a, padded with zeros. `steps` is scratch of the same size.
  Decay(const float* log_steps, int64_t length, float* steps)
      : log_steps_(log_steps), steps_(steps), length_(length) {
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector a = load(log_steps + i);
      // NaN and +inf spoil only later rows either way, so they must not change the earlier ones.
      const auto rises = hn::And(a > zeros(), a < splat(kInfinity));
      never_rises_ = never_rises_ && hn::AllFalse(kFloat, rises);
      store(exp(a), steps + i);
    }
  }

  bool never_rises() const { return never_rises_; }

  // Calls emit(i, j, first, second) with row i's strip at column j. Above the diagonal it is 1.
  template <class Emit>
  HWY_INLINE void for_each_strip_row(Emit emit) const {
    if (never_rises_) {
      walk<true>(emit);
    } else {
      walk<false>(emit);
    }
  }

 private:
  // A running product needs no exponentials, but cannot come back from underflow or overflow.
  template <bool kByProduct, class Emit>
  HWY_INLINE void walk(Emit emit) const {
    const float* steps = kByProduct ? steps_ : log_steps_;
    const int64_t length = length_;
    const auto advance = [](Vector running, Vector step) SOLKERN_INLINE_LAMBDA {
      return kByProduct ? running * step : running + step;
    };
    const auto decay = [](Vector running)
                           SOLKERN_INLINE_LAMBDA { return kByProduct ? running : exp(running); };
    for (int64_t j = 0; j < length; j += kStrip) {
      Vector first = splat(kByProduct ? 1.0F : 0.0F);
      Vector second = first;
      Vector offset = zeros();
      int64_t i = j;
      for (; i < std::min(j + kStrip, length); ++i, offset = offset + splat(1.0F)) {
        const Vector step = splat(steps[i]);
        first = hn::IfThenElse(hn::Iota(kFloat, 0) < offset, advance(first, step), first);
        second = hn::IfThenElse(hn::Iota(kFloat, kLanes) < offset, advance(second, step), second);
        emit(i, j, decay(first), decay(second));
      }
      for (; i < length; ++i) {
        first = advance(first, splat(steps[i]));
        second = advance(second, splat(steps[i]));
        emit(i, j, decay(first), decay(second));
      }
    }
  }

  const float* log_steps_;
  const float* steps_;
  int64_t length_;
  bool never_rises_ = true;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
