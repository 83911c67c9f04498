// The delta rule over one chunk of 64 tokens. With D[i][j] = exp(g[j+1] + … + g[i]):
//
//   L = strictly lower part of diag(β)·(K·Kᵀ ∘ D)
//   U = (I + L)⁻¹ · diag(β) · (V − diag(exp d)·K·S)
//   O = diag(exp d)·Q·S + (Q·Kᵀ ∘ D)·U
//   S ← exp(d₆₃)·S + Kᵀ·diag(exp(d₆₃ − d))·U
//
// d is the running sum of g for the models, and g itself for the benchmark. Q and K stay as they
// came, and their norms go into float32 factors, so no rounding is added to them. The inverse is
// never formed: substitution takes the same work as a product with it would. Both triangles are
// float32, because their terms cancel when keys are alike. Columns of S are independent, and go by
// panels.
#pragma once

#include "cpu/recurrence.h"
#include "ops/gated_delta_rule/cpu/step.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The tokens and columns of a head that one call of DeltaChunk::advance covers.
struct DeltaPanel {
  Matrix v;
  Matrix output;
  int64_t columns;
};

template <class Format>
class DeltaChunk {
 public:
  DeltaChunk(Arena& arena, const GatedDeltaRuleParams& params)
      : p_(params),
        key_stride_(padded(params.key_size)),
        word_stride_(words_for<Format>(key_stride_)),
        key_words_(words_for<Format>(params.key_size)),
        q_(arena.take<Word>(kChunk, word_stride_)),
        k_(arena.take<Word>(kChunk, word_stride_)),
        k_transposed_(arena.take<Word>(word_stride_, kChunk)),
        k_by_tokens_(Format::kDepth == 1 ? nullptr : arena.take<Word>(kChunk / 2, key_stride_)),
        first_keys_(Format::kDepth == 1 ? arena.take<Word>(word_stride_, kChunk) : nullptr),
        t_(arena.take<Triangles>(1)),
        f_(arena.take<Factors>(1)),
        u_(arena.take<float>(kChunk, kPanel)),
        u_words_(arena.take<Word>(words_for<Format>(kChunk), kPanel)) {}

  // The work that all value heads of a key head share.
  void load_keys(const Matrix& q, const Matrix& k, int64_t length) {
    length_ = length;
    state_words_ = key_words_;
    pack_left<Format>(q, length, p_.key_size, q_, word_stride_);
    pack_left<Format>(k, length, p_.key_size, k_, word_stride_);
    if constexpr (Format::kDepth == 2) {
      pack_right<Format>(k, length, p_.key_size, k_by_tokens_, key_stride_);
    }
    for (int64_t i = 0; i < length; ++i) {
      f_->q_norm[i] = p_.scale * norm_factor(q_ + i * word_stride_);
      f_->k_norm[i] = norm_factor(k_ + i * word_stride_);
    }
    std::fill(f_->k_norm + length, f_->k_norm + kChunk, 0.0F);
    transpose(k_, word_stride_, length, key_words_, k_transposed_, kChunk);
    lower_gram<Format>({k_, word_stride_}, k_transposed_, key_words_, length, t_->kk, kChunk);
    lower_gram<Format>({q_, word_stride_}, k_transposed_, key_words_, length, t_->qk, kChunk);
  }

  // The work that all panels of a value head share.
  void load_gates(const DeltaSequence& sequence, int64_t head, int64_t first_token) {
    Factors& f = *f_;
    Triangles& t = *t_;
    std::fill_n(f.g, kChunk, 0.0F);
    sequence.load_gates(head, first_token, length_, f.g, f.beta);
    find_state_decays();
    for_each_decay_strip<kChunk>(
        f.g, length_, [&](int64_t i, int64_t j, Vector first, Vector second) SOLKERN_INLINE_LAMBDA {
          const Vector k_factor = splat(-f.beta[i] * f.k_norm[i]);
          const Vector q_factor = splat(f.q_norm[i]);
          const auto emit = [&](int64_t column, Vector decay) SOLKERN_INLINE_LAMBDA {
            const int64_t at = i * kChunk + column;
            decay = decay * load(f.k_norm + column);
            store(load(t.kk + at) * decay * k_factor, t.minus_l + at);
            store(load(t.qk + at) * decay * q_factor, t.scores + at);
          };
          emit(j, first);
          emit(j + kLanes, second);
        });
  }

  // Writes the panel's output. `state_is_zero` and `keeps_state` let it skip products.
  void advance(const DeltaPanel& panel, const Matrix& next_v, StatePanel<Format> state,
               bool state_is_zero, bool keeps_state) const {
    const int64_t state_words = state_is_zero ? 0 : state_words_;
    load_rows(panel.v, length_, panel.columns, u_, kPanel);
    solve_for_u(panel, state.words, state_words);
    write_output(panel, next_v, state.words, state_words);
    if (!keeps_state) return;
    state.advance(f_->log_decay, state_is_zero,
                  {{k_transposed_, kChunk}, {k_by_tokens_, key_stride_}}, u_words_, length_);
  }

  // From zero, a first chunk leaves S = Kᵀ·U, which has only 64 rows' worth of data. A second chunk
  // that ends the call can read it as (Q·Kᵀ)·U, so that S is never formed. The first calls
  // keep_u() after each advance() and then keep_keys(); the second calls read_through_kept_keys()
  // after load_keys(). In bfloat16 the extra operand would add a rounding.
  bool gains_by_factors() const { return Format::kDepth == 1 && p_.key_size > kChunk; }
  void keep_u(StatePanel<Format> state) const {
    std::copy_n(u_words_, kChunk * kPanel, state.words);
  }
  void keep_keys() { std::swap(k_transposed_, first_keys_); }

  HWY_NOINLINE void read_through_kept_keys() {
    float* products = t_->scores;  // It is free until load_gates().
    for (Word* rows : {q_, k_}) {
      for (int64_t column = 0; column < kChunk; column += kPanel) {
        for_each_row_tile(length_, [&]<int kRows>(int64_t i) SOLKERN_INLINE_LAMBDA {
          Tile<kRows> tile;
          tile.template multiply_add<Format>(LeftRows{rows + i * word_stride_, word_stride_},
                                             RightRows{first_keys_ + column, kChunk}, key_words_);
          tile.store_to(products + i * kChunk + column, kChunk);
        });
      }
      load_rows(matrix_of(products, kChunk), length_, kChunk, rows, word_stride_);
    }
    state_words_ = kChunk;
  }

 private:
  static constexpr int64_t kChunk = kDeltaChunk;

  struct Triangles {
    float kk[kChunk * kChunk];
    float qk[kChunk * kChunk];
    float minus_l[kChunk * kChunk];
    float scores[kChunk * kChunk];  // Q·Kᵀ ∘ D
  };

  struct Factors {
    float q_norm[kChunk];  // Times the scale.
    float k_norm[kChunk];
    float g[kChunk];
    float beta[kChunk];
    float from_state[kChunk];  // exp(d)
    float to_state[kChunk];    // exp(d₆₃ − d), times k_norm
    float output[kChunk * kPanel];
    float log_decay;  // d₆₃
  };

  float norm_factor(const Word* row) const {
    return p_.args.l2_norm ? inverse_norm<Format>(row, key_words_) : 1.0F;
  }

  void find_state_decays() const {
    Factors& f = *f_;
    if (p_.args.variant == DeltaRuleVariant::models) {
      sum_from_both_ends(f.g, kChunk, f.from_state, f.to_state);
    } else {
      for (int64_t i = 0; i < kChunk; ++i) {
        f.from_state[i] = f.g[i];
        f.to_state[i] = f.g[kChunk - 1] - f.g[i];
      }
    }
    f.log_decay = f.from_state[kChunk - 1];
    for (int64_t i = 0; i < kChunk; i += kLanes) {
      store(exp(load(f.from_state + i)), f.from_state + i);
      store(exp(load(f.to_state + i)) * load(f.k_norm + i), f.to_state + i);
    }
  }

  // Turns V into U, row tile by row tile.
  HWY_NOINLINE void solve_for_u(const DeltaPanel& panel, const Word* state,
                                int64_t state_words) const {
    const Factors& f = *f_;
    for_each_row_tile(length_, [&]<int kRows>(int64_t i) SOLKERN_INLINE_LAMBDA {
      const int64_t rows = std::min<int64_t>(kRows, length_ - i);
      prefetch_rows<kLaterRows>(panel.output.from(i), rows, panel.columns);
      const float* minus_l = t_->minus_l + i * kChunk;
      float* u = u_ + i * kPanel;
      Tile<kRows> tile;
      tile.template multiply_add<Format>(LeftRows{k_ + i * word_stride_, word_stride_},
                                         RightRows{state, kPanel}, state_words);
      tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector decay = splat(f.from_state[i + row] * f.k_norm[i + row]);
        sum = splat(f.beta[i + row]) * hn::NegMulAdd(decay, sum, load(u + row * kPanel + column));
      });
      tile.template multiply_add<Float32>(LeftRows{minus_l, kChunk}, RightRows{u_, kPanel}, i);
      tile.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
        SOLKERN_UNROLL
        for (int j = 0; j < row; ++j) {
          sum = hn::MulAdd(splat(minus_l[row * kChunk + i + j]), tile.at(j, column), sum);
        }
        // After an odd number of tokens, the next row shares a bfloat16 word with the last.
        if (row % 2 == 1 && row >= rows) sum = zeros();
      });
      tile.store_to(u, kPanel);
      tile.template store_as_right<Format>(u_words_ + i / Format::kDepth * kPanel, kPanel,
                                           [&](int row) { return f.to_state[i + row]; });
    });
  }

  HWY_NOINLINE void write_output(const DeltaPanel& panel, const Matrix& next_v, const Word* state,
                                 int64_t state_words) const {
    Factors& f = *f_;
    for_each_row_tile(length_, [&]<int kRows>(int64_t i) SOLKERN_INLINE_LAMBDA {
      const int64_t rows = std::min<int64_t>(kRows, length_ - i);
      prefetch_rows<kLaterRows>(next_v.from(i), rows, panel.columns);
      Tile<kRows> tile;
      tile.template multiply_add<Format>(LeftRows{q_ + i * word_stride_, word_stride_},
                                         RightRows{state, kPanel}, state_words);
      tile.for_each([&](int row, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA {
        sum = sum * splat(f.from_state[i + row] * f.q_norm[i + row]);
      });
      const LeftRows scores{t_->scores + i * kChunk, kChunk};
      tile.template multiply_add<Float32>(scores, RightRows{u_, kPanel}, i);
      add_diagonal_block<Float32>(tile, scores, {u_, kPanel}, i);
      tile.store_to(f.output + i * kPanel, kPanel);
    });
    store_rows(f.output, kPanel, length_, panel.columns, panel.output);
  }

  const GatedDeltaRuleParams& p_;
  int64_t key_stride_;
  int64_t word_stride_;
  int64_t key_words_;
  int64_t length_ = 0;
  int64_t state_words_ = 0;
  Word* q_;
  Word* k_;
  Word* k_transposed_;
  Word* k_by_tokens_;  // K with two tokens in each word, for Kᵀ·U.
  Word* first_keys_;   // Transposed, for the chunk after keep_factors().
  Triangles* t_;
  Factors* f_;
  float* u_;
  Word* u_words_;  // diag(exp(d₆₃ − d))·U
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
