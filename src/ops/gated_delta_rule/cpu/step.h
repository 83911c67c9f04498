// The delta rule for one token, or for a few draft tokens, in float32:
//   u = β·(v − e^g·Sᵀk);  S ← e^g·S + k·uᵀ;  o = Sᵀq.
//
// It is bound by memory. A head's state is read once, and stays in the cache for all the tokens.
// Its rows here are whichever axis is contiguous in the caller's layout, so neither is transposed.
#pragma once

#include <cmath>

#include "cpu/tile.h"
#include "ops/gated_delta_rule/cpu/sequence.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// What the L2 norm multiplies a packed, zero-padded row by.
template <class Format>
HWY_INLINE float inverse_norm(const Word* row, int64_t words) {
  Vector squares = zeros();
  for (int64_t word = 0; word < words; word += kLanes) {
    Format::multiply_add(load(row + word), load(row + word), squares);
  }
  return 1.0F / std::sqrt(sum_of_lanes(squares) + kL2NormEpsilon);
}

class DeltaStep {
 public:
  DeltaStep(Arena& arena, const GatedDeltaRuleParams& params)
      : p_(params),
        has_value_rows_(has_value_rows(params.args)),
        rows_(has_value_rows_ ? params.value_size : params.key_size),
        columns_(has_value_rows_ ? params.key_size : params.value_size),
        width_(round_up(columns_, kLanes)),
        q_(arena.take<float>(padded(params.key_size))),
        k_(arena.take<float>(padded(params.key_size))),
        v_(arena.take<float>(padded(params.value_size))),
        state_(arena.take<float>(rows_, width_)) {}

  // `upcoming` is the state that this thread is likely to need next.
  void run(const DeltaSequence& sequence, int64_t head, const Matrix& upcoming) {
    if (upcoming.data != nullptr) lookahead_ = {oriented(upcoming), rows_, columns_};
    const Matrix scratch = matrix_of(state_, width_);
    const Matrix initial = oriented(sequence.initial_state(head));
    Matrix before = scratch;
    if (initial.data == nullptr) {
      std::fill_n(state_, rows_ * width_, 0.0F);
    } else if (is_float_rows(initial, columns_)) {
      before = initial;
    } else {
      load_rows(initial, rows_, columns_, state_, width_);
    }
    for (int64_t token = 0; token < sequence.length(); ++token) {
      load_token(sequence, head, token);
      const Matrix slot = sequence.stored_state(sequence.slots().after(token + 1), head);
      const StateTarget after(initial, oriented(slot), scratch, columns_);
      has_value_rows_ ? update_value_rows(before, after) : update_key_rows(before, after);
      after.finish(rows_, columns_);
      store_row(v_, p_.value_size, sequence.rows(p_.args.output, head).from(token));
      before = after.held();
    }
  }

 private:
  static constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

  static bool has_value_rows(const GatedDeltaRuleArgs& args) {
    const Tensor& state = args.initial_state ? args.initial_state : args.final_state;
    return state && state.strides()[2] == 1 && state.strides()[3] != 1;
  }

  Matrix oriented(const Matrix& state) const {
    return has_value_rows_ ? state.transposed() : state;
  }
  static float* floats(const Matrix& state, int64_t row) {
    return reinterpret_cast<float*>(state.address(row));
  }

  void load_token(const DeltaSequence& sequence, int64_t head, int64_t token) {
    const GatedDeltaRuleArgs& args = p_.args;
    const int64_t key_head = head / (p_.value_heads / p_.key_heads);
    load_normalised(sequence.rows(args.q, key_head).from(token), p_.scale, q_);
    load_normalised(sequence.rows(args.k, key_head).from(token), 1.0F, k_);
    load_row(sequence.rows(args.v, head).from(token), p_.value_size, v_);
    float g[kLanes];
    float beta[kLanes];
    sequence.load_gates(head, token, 1, g, beta);
    decay_ = hn::GetLane(exp(splat(g[0])));
    beta_ = beta[0];
  }

  void load_normalised(const Matrix& row, float scale, float* to) const {
    load_row(row, p_.key_size, to);
    if (p_.args.l2_norm) scale *= inverse_norm<Float32>(to, p_.key_size);
    for (int64_t d = 0; d < p_.key_size; d += kLanes) store(load(to + d) * splat(scale), to + d);
  }

  // For [K, V]. These two replace v_ with the output.
  HWY_NOINLINE void update_key_rows(const Matrix& before, const StateTarget& after) {
    constexpr int kVectors = 4;
    int64_t column = 0;
    for (; column + kVectors * kLanes <= width_; column += kVectors * kLanes)
      update_columns<kVectors>(before.from(0, column), after, column);
    for (; column < width_; column += kLanes)
      update_columns<1>(before.from(0, column), after, column);
  }

  template <int kVectors>
  HWY_INLINE void update_columns(Matrix before, StateTarget after, int64_t first) {
    float* values = v_ + first;
    constexpr int64_t kLinesInPass = kVectors * kLanes / kLineFloats / 2;
    StateLookahead lookahead = lookahead_;
    const Vector decay = splat(decay_);
    const float* keys = k_;
    const float* queries = q_;
    const int64_t rows = rows_;
    Tile<1, kVectors> u;
    for (int64_t d = 0; d < rows; ++d) {
      lookahead.fetch_lines(kLinesInPass);
      u.for_each([&](int, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(splat(keys[d]), load(floats(before, d) + column), sum);
      });
    }
    u.for_each([&](int, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
      sum = splat(beta_) * hn::NegMulAdd(decay, sum, load(values + column));
    });
    Tile<1, kVectors> output;
    for (int64_t d = 0; d < rows; ++d) {
      lookahead.fetch_lines(kLinesInPass);
      const Vector k = splat(keys[d]);
      const Vector q = splat(queries[d]);
      output.for_each([&](int, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector state =
            hn::MulAdd(k, u.at(0, column), decay * load(floats(before, d) + column));
        after.put(state, d, first + column);
        sum = hn::MulAdd(q, state, sum);
      });
    }
    output.store_to(values, 0);
    lookahead_ = lookahead;
  }

  // For [V, K].
  HWY_NOINLINE void update_value_rows(const Matrix& before, const StateTarget& after) {
    constexpr int kRows = 4;
    int64_t row = 0;
    for (; row + kRows <= rows_; row += kRows) update_rows<kRows>(before.from(row), after, row);
    for (; row < rows_; ++row) update_rows<1>(before.from(row), after, row);
  }

  template <int kRows>
  HWY_INLINE void update_rows(Matrix before, StateTarget after, int64_t first) {
    float* values = v_ + first;
    constexpr int64_t kLinesInPass = kRows * kLanes / kLineFloats / 2;
    StateLookahead lookahead = lookahead_;
    const Vector decay = splat(decay_);
    const float* keys = k_;
    const float* queries = q_;
    const int64_t width = width_;
    Tile<kRows, 1> u;
    for (int64_t d = 0; d < width; d += kLanes) {
      lookahead.fetch_lines(kLinesInPass);
      u.for_each([&](int row, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = hn::MulAdd(load(keys + d), load(floats(before, row) + d), sum);
      });
    }
    u.for_each([&](int row, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA {
      sum = splat(beta_) * hn::NegMulAdd(decay, hn::SumOfLanes(kFloat, sum), splat(values[row]));
    });
    Tile<kRows, 1> output;
    for (int64_t d = 0; d < width; d += kLanes) {
      lookahead.fetch_lines(kLinesInPass);
      const Vector k = load(keys + d);
      const Vector q = load(queries + d);
      output.for_each([&](int row, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector state = hn::MulAdd(k, u.at(row, 0), decay * load(floats(before, row) + d));
        after.put(state, first + row, d);
        sum = hn::MulAdd(q, state, sum);
      });
    }
    output.for_each([&](int row, int64_t, Vector& sum)
                        SOLKERN_INLINE_LAMBDA { values[row] = sum_of_lanes(sum); });
    lookahead_ = lookahead;
  }

  const GatedDeltaRuleParams& p_;
  bool has_value_rows_;
  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  float* q_;
  float* k_;
  float* v_;
  float* state_;
  float decay_ = 0;
  float beta_ = 0;
  StateLookahead lookahead_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
