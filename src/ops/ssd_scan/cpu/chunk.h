// Mamba-2's scan over one chunk. With D[i][j] = exp(a·(dt[j+1] + … + dt[i])), and S = hᵀ:
//
//   Y = diag(decay since the start)·C·S + (C·Bᵀ ∘ D)·diag(dt)·X + d∘X
//   S ← (the chunk's decay)·S + Bᵀ·diag(dt ∘ decay until the end)·X
#pragma once

#include "cpu/recurrence.h"
#include "ops/ssd_scan/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The tokens and columns of a head that one call of ScanChunk::advance covers. d and z are
// optional.
struct ScanPanel {
  Matrix x, d, z, output;
  Matrix next_x;  // It is only prefetched.
  int64_t columns;
};

template <class Format>
class ScanChunk {
 public:
  // A shorter chunk has a smaller triangle, but a state in bfloat16 is packed once for each.
  static constexpr int64_t kChunk = Format::kDepth == 1 ? 32 : 64;

  ScanChunk(Arena& arena, const SsdScanParams& params)
      : p_(params),
        state_stride_(padded(params.state_size)),
        word_stride_(words_for<Format>(state_stride_)),
        state_words_(words_for<Format>(params.state_size)),
        b_(arena.take<Word>(kChunk, word_stride_)),
        c_(arena.take<Word>(kChunk, word_stride_)),
        b_transposed_(arena.take<Word>(word_stride_, kChunk)),
        b_by_tokens_(Format::kDepth == 1 ? nullptr : arena.take<Word>(kChunk / 2, state_stride_)),
        s_(arena.take<Scratch>(1)) {}

  // The work that all heads of a group share.
  void load_group(const Matrix& b, const Matrix& c, int64_t length) {
    length_ = length;
    pack_left<Format>(b, length, p_.state_size, b_, word_stride_);
    pack_left<Format>(c, length, p_.state_size, c_, word_stride_);
    if constexpr (Format::kDepth == 2)
      pack_right<Format>(b, length, p_.state_size, b_by_tokens_, state_stride_);
    transpose(b_, word_stride_, length, state_words_, b_transposed_, kChunk);
    lower_gram<Format>({c_, word_stride_}, b_transposed_, state_words_, length, s_->gram, kChunk);
  }

  // The work that all panels of a head share.
  HWY_NOINLINE void load_head(const Matrix& dt, float a, float dt_bias) const {
    Scratch& s = *s_;
    const Vector low = splat(p_.args.dt_min);
    const Vector high = splat(p_.args.dt_max);
    load_row(dt, length_, s.dt);
    for (int64_t i = 0; i < kChunk; i += kLanes) {
      Vector step = load(s.dt + i) + splat(dt_bias);
      if (p_.args.dt_softplus) step = softplus(step);
      step = hn::IfThenElse(step < low, low, hn::IfThenElse(step > high, high, step));
      const auto is_token = hn::Iota(kFloat, i) < splat(static_cast<float>(length_));
      store(hn::IfThenElseZero(is_token, step), s.dt + i);
      store(hn::IfThenElseZero(is_token, step * splat(a)), s.log_steps + i);
    }
    sum_from_both_ends(s.log_steps, kChunk, s.from_state, s.to_state);
    s.log_decay = s.from_state[kChunk - 1];
    for (int64_t i = 0; i < kChunk; i += kLanes) {
      store(exp(load(s.from_state + i)), s.from_state + i);
      store(exp(load(s.to_state + i)) * load(s.dt + i), s.to_state + i);
    }
    for_each_decay_strip<kChunk>(
        s.log_steps, length_,
        [&s](int64_t i, int64_t j, Vector first, Vector second) SOLKERN_INLINE_LAMBDA {
          const float* gram = s.gram + i * kChunk + j;
          store_left<Format>(load(gram) * first * load(s.dt + j),
                             load(gram + kLanes) * second * load(s.dt + j + kLanes),
                             s.scores + i * kTokenWords, j);
        });
  }

  void advance(const ScanPanel& panel, StatePanel<Format> state, bool state_is_zero,
               bool keeps_state) const {
    load_rows(panel.x, length_, panel.columns, s_->x, kPanel);
    // After an odd number of tokens, the next row shares a bfloat16 word with the last.
    std::fill_n(s_->x + length_ * kPanel, kPanel, 0.0F);
    if constexpr (Format::kDepth == 2) pack_x([](int64_t) { return 1.0F; });
    write_output(panel, state.words, state_is_zero ? 0 : state_words_);
    if (!keeps_state) return;
    pack_x([&](int64_t i) { return s_->to_state[i]; });
    state.advance(s_->log_decay, state_is_zero,
                  {{b_transposed_, kChunk}, {b_by_tokens_, state_stride_}}, s_->x_words, length_);
  }

 private:
  static constexpr int64_t kTokenWords = words_for<Format>(kChunk);

  struct Scratch {
    float gram[kChunk * kChunk];
    Word scores[kChunk * kTokenWords];
    float dt[kChunk];
    float log_steps[kChunk];
    float from_state[kChunk];
    float to_state[kChunk];  // Times dt.
    float x[(kChunk + kCausalRows) * kPanel];
    Word x_words[kTokenWords * kPanel];
    float d[kPanel];
    float z[kChunk * kPanel];
    float output[kChunk * kPanel];
    float log_decay;  // Over the whole chunk.
  };

  template <class Factor>
  HWY_INLINE void pack_x(Factor factor) const {
    for (int64_t i = 0; i < length_; i += 2) {
      for (int64_t column = 0; column < kPanel; column += kLanes) {
        const float* x = s_->x + i * kPanel + column;
        store_right<Format>(load(x) * splat(factor(i)), load(x + kPanel) * splat(factor(i + 1)),
                            s_->x_words + column, i, kPanel);
      }
    }
  }

  HWY_NOINLINE void write_output(const ScanPanel& panel, const Word* state,
                                 int64_t state_words) const {
    Scratch& s = *s_;
    if (panel.d.data != nullptr) load_row(panel.d, panel.columns, s.d);
    for_each_row_tile(length_, [&]<int kRows>(int64_t i) SOLKERN_INLINE_LAMBDA {
      const int64_t rows = std::min<int64_t>(kRows, length_ - i);
      prefetch_rows<kLaterRows>(panel.output.from(i), rows, panel.columns);
      prefetch_rows<kLaterRows>(panel.next_x.from(i), rows, panel.columns);
      Tile<kRows> y;
      y.template multiply_add<Format>(LeftRows{c_ + i * word_stride_, word_stride_},
                                      RightRows{state, kPanel}, state_words);
      y.for_each([&](int row, int64_t, Vector& sum)
                     SOLKERN_INLINE_LAMBDA { sum = sum * splat(s.from_state[i + row]); });
      const LeftRows scores{s.scores + i * kTokenWords, kTokenWords};
      const RightRows x{Format::kDepth == 1 ? s.x : s.x_words, kPanel};
      y.template multiply_add<Format>(scores, x, words_for<Format>(i));
      add_diagonal_block<Format>(y, scores, x, i);
      if (panel.d.data != nullptr) {
        y.for_each([&](int row, int64_t column, Vector& sum) SOLKERN_INLINE_LAMBDA {
          sum = hn::MulAdd(load(s.d + column), load(s.x + (i + row) * kPanel + column), sum);
        });
      }
      y.store_to(s.output + i * kPanel, kPanel);
    });
    if (panel.z.data != nullptr) gate(panel.z, length_, panel.columns);
    store_rows(s.output, kPanel, length_, panel.columns, panel.output);
  }

  void gate(const Matrix& z, int64_t rows, int64_t columns) const {
    load_rows(z, rows, columns, s_->z, kPanel);
    for (int64_t at = 0; at < rows * kPanel; at += kLanes) {
      store(load(s_->output + at) * activate<Activation::silu>(load(s_->z + at)), s_->output + at);
    }
  }

  const SsdScanParams& p_;
  int64_t state_stride_;
  int64_t word_stride_;
  int64_t state_words_;
  int64_t length_ = 0;
  Word* b_;
  Word* c_;
  Word* b_transposed_;
  Word* b_by_tokens_;  // B with two tokens in each word, for Bᵀ·X.
  Scratch* s_;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
