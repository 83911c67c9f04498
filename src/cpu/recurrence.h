// What the delta rule and the SSD scan share: states that are cut into panels of columns, and the
// partition of those panels into tasks.
#pragma once

#include <cmath>

#include "cpu/causal.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Some columns of the state of one of a group's heads.
struct Panel {
  int64_t head;  // Within the group.
  int64_t column;
  int64_t columns;
};

// A task scans one sequence for some of the panels of one group of heads. Each task repeats the
// group's own products (K·Kᵀ, or C·Bᵀ), so it takes all the group's panels unless that would leave
// threads idle.
class PanelPartition {
 public:
  // `scans` is sequences × groups. A state is `depth` × `columns`.
  PanelPartition(int64_t scans, int64_t heads_in_group, int64_t depth, int64_t columns, int threads)
      : columns_(columns),
        in_head_(ceil_div(columns, kPanel)),
        in_group_(heads_in_group * in_head_) {
    // A task's states should stay in the L2 cache.
    constexpr int64_t kMaxStateValues = int64_t{1} << 16;
    int64_t parts = ceil_div(in_group_ * kPanel * depth, kMaxStateValues);
    // Add parts until the last round of tasks leaves threads idle for at most a fifth of the time.
    while (parts < in_group_ && 4 * round_up(scans * parts, threads) > 5 * scans * parts) ++parts;
    in_part_ = ceil_div(in_group_, parts);
  }

  int64_t parts() const { return ceil_div(in_group_, in_part_); }
  int64_t max_panels() const { return in_part_; }
  int64_t panels(int64_t part) const { return std::min(in_part_, in_group_ - part * in_part_); }

  Panel panel(int64_t part, int64_t index) const {
    const int64_t in_group = part * in_part_ + index;
    const int64_t column = in_group % in_head_ * kPanel;
    return {in_group / in_head_, column, std::min(kPanel, columns_ - column)};
  }

 private:
  int64_t columns_;
  // Counts of panels.
  int64_t in_head_;
  int64_t in_group_;
  int64_t in_part_;
};

// The transpose of a chunk's keys as a left operand, from `row` on. Words of two elements must pair
// tokens, so those formats have a copy of their own, `by_tokens`.
template <class Format>
struct TransposedKeys {
  HWY_INLINE auto from(int64_t row) const {
    if constexpr (Format::kDepth == 1) {
      return LeftRows{transposed.words + row * transposed.stride, transposed.stride};
    } else {
      return LeftColumns{by_tokens.words + row, by_tokens.stride};
    }
  }

  LeftRows transposed;
  LeftColumns by_tokens;
};

// One panel of a head's state: [depth][kPanel] in float32, and again as a product's right operand.
template <class Format>
struct StatePanel {
  // From `from`, [depth, columns], or zero if that is null.
  void start_from(const Matrix& from, int64_t columns) const {
    std::fill_n(values, round_up(depth, kCausalRows) * kPanel, 0.0F);
    *has_residuals = false;
    if (from.data != nullptr) load_rows(from, depth, columns, values, kPanel);
    if constexpr (Format::kDepth == 2)
      pack_right<Format>(matrix_of(values, kPanel), depth, kPanel, words, kPanel);
  }

  // S ← exp(log_decay)·S + left·right, over a chunk's tokens. S counts as zero if `is_zero`.
  void advance(float log_decay, bool is_zero, TransposedKeys<Format> left, const Word* right,
               int64_t tokens) const {
    // A state that decays faster than this forgets its rounding errors within 256 chunks.
    constexpr float kSlowDecay = 1.0F / 256;
    const bool is_slow = !is_zero && std::abs(log_decay) < kSlowDecay;
    if (is_slow && !*has_residuals)
      std::fill_n(residuals, round_up(depth, kCausalRows) * kPanel, 0.0F);
    *has_residuals = is_slow;
    if (is_slow) {
      // Kahan summation, so that a large state cannot absorb a long run of small changes.
      const Vector loss = splat(std::expm1(log_decay));
      update(left, right, tokens,
             [loss, values = values, residuals = residuals](int64_t at, Vector added)
                 SOLKERN_INLINE_LAMBDA {
                   const Vector before = load(values + at);
                   const Vector change = hn::MulAdd(loss, before, added + load(residuals + at));
                   const Vector after = before + change;
                   store(change - (after - before), residuals + at);
                   return after;
                 });
    } else {
      const Vector decay = exp(splat(log_decay));
      update(left, right, tokens,
             [decay, is_zero, values = values](int64_t at, Vector added) SOLKERN_INLINE_LAMBDA {
               return is_zero ? added : hn::MulAdd(decay, load(values + at), added);
             });
    }
  }

  float* values;
  Word* words;
  float* residuals;  // What rounding has left out of the values, if *has_residuals.
  bool* has_residuals;
  int64_t depth;

 private:
  // Each vector of the state becomes combine(its offset, its part of left·right).
  template <class Combine>
  HWY_NOINLINE void update(TransposedKeys<Format> left, const Word* right, int64_t tokens,
                           Combine combine) const {
    for_each_row_tile(depth, [&]<int kRows>(int64_t d) SOLKERN_INLINE_LAMBDA {
      Tile<kRows> tile;
      tile.template multiply_add<Format>(left.from(d), RightRows{right, kPanel},
                                         words_for<Format>(tokens));
      tile.for_each([&](int row, int64_t column, Vector& sum)
                        SOLKERN_INLINE_LAMBDA { sum = combine((d + row) * kPanel + column, sum); });
      tile.store_to(values + d * kPanel, kPanel);
      if constexpr (Format::kDepth == 2) {
        tile.template store_as_right<Format>(words + d / 2 * kPanel, kPanel,
                                             [](int) { return 1.0F; });
      }
    });
  }
};

// A task's panels.
template <class Format>
class StatePanels {
 public:
  StatePanels(Arena& arena, int64_t count, int64_t depth)
      : depth_(depth),
        size_(round_up(depth, kCausalRows) * kPanel),
        values_(arena.take<float>(count, size_)),
        words_(Format::kDepth == 1 ? values_ : arena.take<Word>(count, size_ / 2)),
        residuals_(arena.take<float>(count, size_)),
        has_residuals_(arena.take<bool>(count)) {}

  StatePanel<Format> operator[](int64_t index) const {
    return {values_ + index * size_, words_ + index * size_ / Format::kDepth,
            residuals_ + index * size_, has_residuals_ + index, depth_};
  }

 private:
  int64_t depth_;
  int64_t size_;
  float* values_;
  Word* words_;
  float* residuals_;
  bool* has_residuals_;
};

// The logs of the decays from a chunk's start to each token, and from each token to the chunk's
// end. Each is summed on its own, since a difference of two sums would be NaN after a step of −inf.
inline void sum_from_both_ends(const float* steps, int64_t length, float* since_start,
                               float* until_end) {
  float before = 0.0F;
  float after = 0.0F;
  for (int64_t i = 0; i < length; ++i) {
    before += steps[i];
    since_start[i] = before;
    until_end[length - 1 - i] = after;
    after += steps[length - 1 - i];
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
