// What the delta rule and the SSD scan share: states that go in panels of columns, and the division
// of those panels among threads.
#pragma once

#include "cpu/causal.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// Some columns of the state of one of a group's heads.
struct Panel {
  int64_t head;  // Within the group.
  int64_t column;
  int64_t columns;
};

// A task walks one sequence with some of the panels of one group of heads. They share that group's
// work, so a task takes all of them unless that would leave threads idle.
class PanelDivision {
 public:
  // `walks` counts the groups of all sequences. A state is `depth` × `columns`.
  PanelDivision(int64_t walks, int64_t heads_in_group, int64_t depth, int64_t columns, int threads)
      : columns_(columns),
        in_head_(ceil_div(columns, kPanel)),
        in_group_(heads_in_group * in_head_) {
    // A task's states should stay in the L2 cache.
    constexpr int64_t kMostStateValues = int64_t{1} << 16;
    int64_t parts = ceil_div(in_group_ * kPanel * depth, kMostStateValues);
    // Add parts until the last round of tasks leaves threads idle for at most a fifth of the time.
    while (parts < in_group_ && 4 * round_up(walks * parts, threads) > 5 * walks * parts) ++parts;
    in_part_ = ceil_div(in_group_, parts);
  }

  int64_t parts() const { return ceil_div(in_group_, in_part_); }
  int64_t most_panels() const { return in_part_; }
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

// One panel of a head's state: [depth][kPanel] in float32, and again as a product's right operand.
template <class Format>
struct StatePanel {
  // From `from`, [depth, columns], or zero if that is null.
  void start_from(const Matrix& from, int64_t columns) const {
    std::fill_n(values, round_up(depth, kCausalRows) * kPanel, 0.0F);
    if (from.data != nullptr) load_rows(from, depth, columns, values, kPanel);
    if constexpr (Format::kDepth == 2)
      pack_right<Format>(matrix_of(values, kPanel), depth, kPanel, words, kPanel);
  }

  // S ← decay·S + leftᵀ·right, over a chunk's tokens. What it holds is ignored if `is_zero`.
  HWY_NOINLINE void advance(float decay, bool is_zero, LeftColumns left, const Word* right,
                            int64_t tokens) const {
    for (int64_t d = 0; d < depth; d += kCausalRows) {
      float* rows = values + d * kPanel;
      Tile<kCausalRows> tile;
      tile.multiply_add<Format>(LeftColumns{left.words + d, left.stride}, RightRows{right, kPanel},
                                words_for<Format>(tokens));
      if (!is_zero) {
        tile.for_each([=](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
          sum = hn::MulAdd(splat(decay), load(rows + row * kPanel + column), sum);
        });
      }
      tile.store_to(rows, kPanel);
      if constexpr (Format::kDepth == 2) {
        tile.store_as_right<Format>(words + d / 2 * kPanel, kPanel, [](int) { return 1.0F; });
      }
    }
  }

  float* values;
  Word* words;
  int64_t depth;
};

// A task's panels.
template <class Format>
class StatePanels {
 public:
  StatePanels(Arena& arena, int64_t count, int64_t depth)
      : depth_(depth),
        size_(round_up(depth, kCausalRows) * kPanel),
        values_(arena.take<float>(count, size_)),
        words_(Format::kDepth == 1 ? values_ : arena.take<Word>(count, size_ / 2)) {}

  StatePanel<Format> operator[](int64_t index) const {
    return {values_ + index * size_, words_ + index * size_ / Format::kDepth, depth_};
  }

 private:
  int64_t depth_;
  int64_t size_;
  float* values_;
  Word* words_;
};

// The logs of the decays from a chunk's start to each token, and from each to its end. They are
// sums from both ends: a difference of two would be NaN after a step of −inf.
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
