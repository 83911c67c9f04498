// The lower triangles that the delta rule and SSD share: products of a chunk's tokens with earlier
// ones, and the decay between them.
#pragma once

#include <numeric>

#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Triangles are cut into strips of this many columns. Each starts on the diagonal.
inline constexpr int64_t kStrip = 2 * kLanes;
// The fewest rows of a tile. Arrays that tiles cover have a multiple of it.
inline constexpr int kCausalRows = 4;
// Where later tokens are fetched to. L2 is faster on Zen 3, and L1 on Zen 5.
inline constexpr Cache kLaterRows = kLanes == 16 ? Cache::l1 : Cache::l2;

// Calls visit.template operator()<rows>(first row) for tiles that cover round_up(count, 4) rows.
// With 16 registers, four rows have too few sums to hide the latency of a multiply-add.
template <class Visitor>
HWY_INLINE void for_each_row_tile(int64_t count, Visitor visit) {
  int64_t row = 0;
  if constexpr (kRegisters == 16) {
    const int64_t tall = count - count % std::lcm(kTileRows, kCausalRows);
    for (; row < tall; row += kTileRows) visit.template operator()<kTileRows>(row);
  }
  for (; row < count; row += kCausalRows) visit.template operator()<kCausalRows>(row);
}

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
template <class Format, int kRows>
HWY_INLINE void add_diagonal_block(Tile<kRows>& tile, LeftRows left, RightRows right,
                                   int64_t first) {
  SOLKERN_UNROLL
  for (int token = 0; token < kRows; token += Format::kDepth) {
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

// D[i][j] = exp(a[j+1] + … + a[i]) for j ≤ i, a few rows at a time. Each row comes from the one
// before, never from a difference of running sums, which would lose small steps after a huge one.
class DecayRows {
 public:
  // `log_steps` is a, padded with zeros. `steps` and `last_row` are scratch of padded(length).
  DecayRows(const float* log_steps, int64_t length, float* steps, float* last_row)
      : last_row_(last_row) {
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector a = load(log_steps + i);
      // NaN and +inf spoil only later rows either way, so they must not change the earlier ones.
      const auto rises = hn::And(a > zeros(), a < splat(kInfinity));
      never_rises_ = never_rises_ && hn::AllFalse(kFloat, rises);
      store(exp(a), steps + i);
    }
    steps_ = never_rises_ ? steps : log_steps;
    std::fill_n(last_row, round_up(length, kStrip), never_rises_ ? 1.0F : 0.0F);
  }

  // The first tokens, whose decay is exactly 0 in all rows to come.
  int64_t forgotten_tokens() {
    while (never_rises_ && last_row_[forgotten_] == 0) ++forgotten_;
    return forgotten_;
  }

  // Calls emit(row, j, low, high) with the strips of rows i to i + kRows, from column `first` on.
  // Above the diagonal they are 1. The tiles must come in order.
  template <int kRows, class Emit>
  HWY_INLINE void advance(int64_t i, int64_t first, Emit emit) const {
    never_rises_ ? walk<true, kRows>(i, first, emit) : walk<false, kRows>(i, first, emit);
  }

 private:
  // A running product needs no exponentials, but cannot come back from underflow or overflow.
  template <bool kByProduct, int kRows, class Emit>
  HWY_INLINE void walk(int64_t i, int64_t first, Emit emit) const {
    const float* steps = steps_ + i;
    const auto decay = [](Vector running)
                           SOLKERN_INLINE_LAMBDA { return kByProduct ? running : exp(running); };
    for (int64_t j = first; j < i + kRows; j += kStrip) {
      Vector low = load(last_row_ + j);
      Vector high = load(last_row_ + j + kLanes);
      Vector diagonal = splat(static_cast<float>(i - j));
#pragma GCC unroll 1
      for (int row = 0; row < kRows; ++row, diagonal = diagonal + splat(1.0F)) {
        const auto advanced = [&](Vector running, int lane) SOLKERN_INLINE_LAMBDA {
          const auto is_below = hn::Iota(kFloat, lane) < diagonal;
          const Vector step = splat(steps[row]);
          return kByProduct ? running * hn::IfThenElse(is_below, step, splat(1.0F))
                            : running + hn::IfThenElseZero(is_below, step);
        };
        low = advanced(low, 0);
        high = advanced(high, kLanes);
        emit(row, j, decay(low), decay(high));
      }
      store(low, last_row_ + j);
      store(high, last_row_ + j + kLanes);
    }
  }

  const float* steps_;
  float* last_row_;
  int64_t forgotten_ = 0;
  bool never_rises_ = true;
};

// Calls emit(i, j, low, high) with all strips of a chunk's D.
template <int64_t kChunk, class Emit>
HWY_INLINE void for_each_decay_strip(const float* log_steps, int64_t length, Emit emit) {
  HWY_ALIGN float steps[kChunk];
  HWY_ALIGN float last_row[kChunk];
  const DecayRows decay(log_steps, length, steps, last_row);
  for (int64_t i = 0; i < length; i += kCausalRows) {
    decay.advance<kCausalRows>(i, 0,
                               [&](int row, int64_t j, Vector low, Vector high)
                                   SOLKERN_INLINE_LAMBDA { emit(i + row, j, low, high); });
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
