// One head's values as the left operand of Vᵀ·P. Float32 values are read where they lie. For a long
// sequence they are also packed as int16, with one scale for each column.
//
// Padding and flat image regions give many alike keys, whose values and probabilities would all
// round the same way. So both are rounded stochastically, with a fixed random offset for each key.
#pragma once

#include "cpu/attention_keys.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// In int16: a block's largest probability, and the largest L2 norm of a block of a column of
// values. Their product times sqrt(kKeyBlock) is below 2^31.
inline constexpr float kPackedProbability = 11600.0F;
inline constexpr float kPackedValueNorm = 18500.0F;

// With fewer blocks, too many outputs cancel by chance and fail the accuracy test.
inline constexpr int64_t kMinPackedKeys = 8 * kKeyBlock;

class AttentionValues {
 public:
  AttentionValues(Arena& arena, const AttentionLimits& limits)
      : stride_(padded(limits.head_size + kTileRows)), state_(arena.take<State>(1)) {
    if (!limits.allows_int16 || limits.keys < kMinPackedKeys) return;
    words_ = arena.take<Word>(ceil_div(limits.keys, 2), stride_);
    scales_ = arena.take<float>(stride_);
    rounding_offsets_ = arena.take<float>(limits.keys + 1);
  }

  void load_head(const AttentionProblem& problem, int64_t item, int64_t head) const {
    *state_ = {.count = problem.keys,
               .size = problem.v.head_size(),
               .values = problem.v.row(head, item * problem.keys),
               .is_packed = false};
    if (words_ == nullptr || problem.keys < kMinPackedKeys || !find_scales()) return;
    pack();
    state_->is_packed = true;
  }

  bool is_packed() const { return state_->is_packed; }
  // What each column's integers are multiplied by to restore it.
  const float* scales() const { return scales_; }
  // For pack_probabilities().
  const float* rounding_offsets(int64_t key) const { return rounding_offsets_ + key; }

  // The columns from `column` on, as the rows of a left operand.
  template <class Format>
  LeftColumns columns(int64_t first_key, int64_t column) const {
    if constexpr (Format::kDepth == 1) {
      return {state_->values + first_key * state_->size + column, state_->size};
    } else {
      return {words_ + first_key / 2 * stride_ + column, stride_};
    }
  }

  // Rounds two consecutive keys' probabilities into the words of a right operand.
  static HWY_INLINE Vector pack_probabilities(Vector a, Vector b, const float* offsets) {
    const auto low = hn::ShiftRight<8>(hn::BitCast(kInt32, a + splat(offsets[0])));
    const auto high = hn::ShiftLeft<8>(hn::BitCast(kInt32, b + splat(offsets[1])));
    return hn::BitCast(kFloat, hn::OddEven(hn::BitCast(kInt16, high), hn::BitCast(kInt16, low)));
  }

 private:
  struct State {
    int64_t count;
    int64_t size;
    const float* values;
    bool is_packed;
  };

  // Adding this to a smaller positive float leaves its integer part in bits 8 to 23 of the sum.
  static constexpr float kFixedPointBias = 32768.0F;

  // Sixteen random bits.
  static uint32_t hash(int64_t key) {
    uint32_t bits = static_cast<uint32_t>(key + 1) * 0x9E3779B1U;
    bits = (bits ^ bits >> 15) * 0x2C1B3C6DU;
    return (bits ^ bits >> 13) * 0x297A2D39U >> 16;
  }

  HWY_INLINE Vector value(int64_t key, int64_t column) const {
    const int64_t size = state_->size;
    return load_first(state_->values + key * size + column,
                      key < state_->count ? size - column : 0);
  }

  // Returns false if a column cannot be scaled.
  bool find_scales() const {
    for (int64_t column = 0; column < stride_; column += kLanes) {
      Vector largest = zeros();
      Vector total = zeros();  // Unlike a maximum, it keeps NaN.
      for (int64_t first = 0; first < state_->count && column < state_->size; first += kKeyBlock) {
        Vector squares = zeros();
        for (int64_t key = first; key < first + kKeyBlock; key += 2) {
          const Vector a = value(key, column);
          const Vector b = value(key + 1, column);
          squares = squares + hn::MulAdd(a, a, b * b);
        }
        largest = hn::Max(largest, squares);
        total = total + squares;
      }
      store(total, scales_ + column);
      for (int64_t i = column; i < std::min(column + kLanes, state_->size); ++i) {
        if (!has_usable_norm(scales_[i])) return false;
      }
      store(hn::Sqrt(largest) * splat(1.0F / kPackedValueNorm), scales_ + column);
    }
    return true;
  }

  void pack() const {
    for (int64_t key = 0; key < state_->count; key += 2) {
      float value_offsets[2];
      for (int i = 0; i < 2; ++i) {
        const uint32_t bits = hash(key + i);
        rounding_offsets_[key + i] = kFixedPointBias + static_cast<float>(bits >> 8) / 256;
        value_offsets[i] = (static_cast<float>(bits & 255) - 127.5F) / 256;
      }
      for (int64_t column = 0; column < state_->size; column += kLanes) {
        const Vector factor = splat(1.0F) / load(scales_ + column);
        const auto rounded = [&](int i) SOLKERN_INLINE_LAMBDA {
          return hn::MulAdd(value(key + i, column), factor, splat(value_offsets[i])) +
                 splat(kRoundingBias);
        };
        store_right<Int16>(rounded(0), rounded(1), words_ + column, key, stride_);
      }
    }
  }

  int64_t stride_;
  State* state_;
  Word* words_ = nullptr;
  float* scales_ = nullptr;
  float* rounding_offsets_ = nullptr;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
