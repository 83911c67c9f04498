// One head's keys, values and mask, made ready for attention.
//
// Float32 keys and values are read where they lie. Where int16 is allowed they are also packed:
// keys with one scale for the head, and values with a scale for each column of each block of keys.
#pragma once

#include <cmath>

#include "cpu/attention.h"
#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The softmax advances by this many keys.
inline constexpr int64_t kKeyBlock = int64_t{16} * kTallRows;

// The L2 norm of a packed query, and of the longest packed key.
inline constexpr float kPackedHeadNorm = 32700.0F;
// A block's largest probability, and the L2 norm of a column of its values, in int16. Their product
// times sqrt(kKeyBlock) is below 2^31, and they share the rounding error about equally.
inline constexpr float kPackedProbability = 11600.0F;
inline constexpr float kPackedValueNorm = 18500.0F;

class AttentionKeys {
 public:
  AttentionKeys(Arena& arena, const AttentionLimits& limits)
      : allows_int16_(limits.allows_int16),
        stride_(padded(limits.head_size + kTallRows)),
        state_(arena.take<State>(1)),
        mask_(arena.take<float>(padded(limits.keys + kTallRows))) {
    if (!allows_int16_) return;
    const int64_t blocks = ceil_div(limits.keys, kKeyBlock);
    key_words_ = arena.take<Word>(limits.keys + kTallRows + 2 * kLanes, ceil_div(stride_, 2));
    value_words_ = arena.take<Word>(blocks * kKeyBlock / 2, stride_);
    value_scales_ = arena.take<float>(blocks, stride_);
  }

  void forget() const { state_->index = -1; }

  // Does nothing if this head is already loaded.
  void load_head(const AttentionProblem& problem, int64_t item, int64_t head) const {
    const int64_t index = head * problem.items + item;
    if (state_->index == index) return;
    *state_ = {.index = index,
               .count = problem.keys,
               .size = problem.k.head_size(),
               .keys = problem.k.row(head, item * problem.keys),
               .values = problem.v.row(head, item * problem.keys),
               .longest_key = kInfinity};
    load_mask(problem, item);
    if (!allows_int16_) return;
    pack_keys();
    for (int64_t first = 0; first < problem.keys; first += kKeyBlock) pack_values(first);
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

  bool has_packed_values(int64_t first) const {
    return allows_int16_ && *value_scales(first) != kNeedsFloat32;
  }
  float* value_scales(int64_t first) const { return value_scales_ + first / kKeyBlock * stride_; }

  // Columns from `column` on, as rows.
  template <class Format>
  LeftColumns values(int64_t first, int64_t column) const {
    if constexpr (Format::kDepth == 1) {
      return {state_->values + first * state_->size + column, state_->size};
    } else {
      return {value_words_ + first / 2 * stride_ + column, stride_};
    }
  }

 private:
  struct State {
    int64_t index;
    int64_t count;
    int64_t size;
    const float* keys;
    const float* values;
    float longest_key;
  };

  void load_mask(const AttentionProblem& problem, int64_t item) const {
    std::fill_n(mask_, padded(problem.keys + kTallRows), 0.0F);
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
        store_along<Int16>(rounded(i), rounded(i + kLanes),
                           key_words_ + key * words_for<Int16>(size), i);
      }
    }
  }

  // Any key may get all of a query's attention, so int16 serves only if none is much shorter than
  // the block's others.
  void pack_values(int64_t first) const {
    constexpr float kShortestSquared = 1.0F / 16;
    const int64_t size = state_->size;
    const int64_t count = std::min(kKeyBlock, state_->count - first);
    const float* values = state_->values + first * size;
    float* scales = value_scales(first);
    Vector lengths[kKeyBlock];
    std::fill_n(lengths, round_up(count, 2), zeros());
    bool usable = true;
    for (int64_t column = 0; column < size; column += kLanes) {
      const auto value = [&](int64_t key) SOLKERN_INLINE_LAMBDA {
        return load_first(values + key * size + column, key < count ? size - column : 0);
      };
      Vector squares = zeros();
      for (int64_t key = 0; key < count; key += 2) {
        squares = squares + hn::MulAdd(value(key), value(key), value(key + 1) * value(key + 1));
      }
      const auto exists = hn::FirstN(kFloat, static_cast<size_t>(std::min(kLanes, size - column)));
      squares = hn::IfThenElse(exists, squares, splat(1.0F));
      usable = usable && hn::AllTrue(kFloat, has_usable_norm(squares));
      const Vector scale = hn::Sqrt(squares) * splat(1.0F / kPackedValueNorm);
      const Vector factor = splat(1.0F) / scale;
      store(scale, scales + column);
      for (int64_t key = 0; key < count; key += 2) {
        const Vector a = value(key) * factor;
        const Vector b = value(key + 1) * factor;
        lengths[key] = hn::MulAdd(a, a, lengths[key]);
        lengths[key + 1] = hn::MulAdd(b, b, lengths[key + 1]);
        store_across<Int16>(a + splat(kRoundingBias), b + splat(kRoundingBias),
                            value_words_ + column, first + key, stride_);
      }
    }
    const float mean =
        kPackedValueNorm * kPackedValueNorm * static_cast<float>(size) / static_cast<float>(count);
    for (int64_t key = 0; key < count && usable; ++key) {
      usable = sum_of_lanes(lengths[key]) >= kShortestSquared * mean;
    }
    if (!usable) scales[0] = kNeedsFloat32;
  }

  bool allows_int16_;
  int64_t stride_;
  State* state_;
  float* mask_;
  Word* key_words_ = nullptr;
  Word* value_words_ = nullptr;
  float* value_scales_ = nullptr;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
