// One head's keys and mask, made ready for attention.
//
// Float32 keys are read where they lie. Where int16 is allowed they are also packed, with one scale
// for the head.
#pragma once

#include <cmath>

#include "cpu/attention.h"
#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The softmax advances by this many keys.
inline constexpr int64_t kKeyBlock = int64_t{16} * kTileRows;

// The L2 norm of a packed query, and of the longest packed key.
inline constexpr float kPackedHeadNorm = 32700.0F;

class AttentionKeys {
 public:
  AttentionKeys(Arena& arena, const AttentionLimits& limits)
      : allows_int16_(limits.allows_int16),
        stride_(padded(limits.head_size + kTileRows)),
        state_(arena.take<State>(1)),
        mask_(arena.take<float>(padded(limits.keys + kTileRows))) {
    if (!allows_int16_) return;
    key_words_ = arena.take<Word>(limits.keys + kTileRows + 2 * kLanes, ceil_div(stride_, 2));
  }

  void invalidate() const { state_->index = -1; }

  // Does nothing, and returns false, if this head is already loaded.
  bool load_head(const AttentionProblem& problem, int64_t item, int64_t head) const {
    const int64_t index = head * problem.items + item;
    if (state_->index == index) return false;
    *state_ = {.index = index,
               .count = problem.keys,
               .size = problem.k.head_size(),
               .keys = problem.k.row(head, item * problem.keys),
               .longest_key = kInfinity};
    load_mask(problem, item);
    if (allows_int16_) pack_keys();
    return true;
  }

  // In base 2.
  const float* mask(int64_t key) const { return mask_ + key; }
  // Infinite if the keys are not packed.
  float longest_key() const { return state_->longest_key; }

  template <class Format>
  LeftRows keys(int64_t first) const {
    const int64_t words = words_for<Format>(state_->size);
    return {(Format::kDepth == 1 ? state_->keys : key_words_) + first * words, words};
  }

 private:
  struct State {
    int64_t index;
    int64_t count;
    int64_t size;
    const float* keys;
    float longest_key;
  };

  void load_mask(const AttentionProblem& problem, int64_t item) const {
    std::fill_n(mask_, padded(problem.keys + kTileRows), 0.0F);
    if (problem.key_mask.data == nullptr) return;
    load_row(problem.key_mask.from(item), problem.keys, mask_);
    for (int64_t key = 0; key < problem.keys; ++key) {
      // The most negative float, a common mask, must stay finite.
      if (std::isfinite(mask_[key])) mask_[key] = std::max(mask_[key] * kLog2E, kLowest / 2);
    }
  }

  void pack_keys() const {
    const int64_t size = state_->size;
    float longest = 0.0F;
    Vector all_squares = zeros();  // Unlike a maximum, it keeps NaN.
    for (int64_t key = 0; key < state_->count; ++key) {
      Vector squares = zeros();
      for (int64_t i = 0; i < size; i += kLanes) {
        const Vector piece = load_first(state_->keys + key * size + i, size - i);
        squares = hn::MulAdd(piece, piece, squares);
      }
      all_squares = all_squares + squares;
      longest = std::max(longest, sum_of_lanes(squares));
    }
    if (!has_usable_norm(sum_of_lanes(all_squares)) || !has_usable_norm(longest)) return;
    state_->longest_key = std::sqrt(longest);
    const Vector factor = splat(kPackedHeadNorm / state_->longest_key);
    for (int64_t key = 0; key < state_->count; ++key) {
      const auto rounded = [&](int64_t i) SOLKERN_INLINE_LAMBDA {
        return hn::MulAdd(load_first(state_->keys + key * size + i, size - i), factor,
                          splat(kRoundingBias));
      };
      // Each row's last store spills into the next row, which then overwrites it.
      for (int64_t i = 0; i < size; i += 2 * kLanes) {
        store_left<Int16>(rounded(i), rounded(i + kLanes),
                          key_words_ + key * words_for<Int16>(size), i);
      }
    }
  }

  bool allows_int16_;
  int64_t stride_;
  State* state_;
  float* mask_;
  Word* key_words_ = nullptr;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
