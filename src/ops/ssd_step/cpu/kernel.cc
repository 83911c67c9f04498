// Mamba-2's update on the CPU, for one token or a few:
//   h ← exp(dt·a)·h + dt·x·bᵀ;  y = (h·c + d∘x) ∘ silu(z).
//
// A task is one head of one batch item. It is bound by memory: a band of the state's rows is read
// once, and stays in L1 for all the tokens.
#include "cpu/math.h"
#include "cpu/parallel.h"
#include "cpu/states.h"
#include "cpu/tile.h"
#include "ops/ssd_step/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

class HeadStep {
 public:
  HeadStep(const SsdStepParams& params, int64_t item, int64_t head)
      : p_(params),
        args_(params.args),
        item_(item),
        head_(head),
        slots_(params.pool, item, params.tokens),
        width_(round_up(params.state_size, kLanes)) {}

  void run() {
    if (head_ + 1 < p_.heads && !slots_.is_padding() && !slots_.starts_from_zero()) {
      lookahead_ = {matrix_of(args_.state, {slots_.source(), head_ + 1, kRow, kColumn}),
                    p_.head_size, p_.state_size};
    }
    const int64_t band = std::min(kBandFloats / width_, p_.head_size);
    for (first_row_ = 0; first_row_ < p_.head_size; first_row_ += band) {
      rows_ = std::min(band, p_.head_size - first_row_);
      slots_.is_padding() ? zero_output() : update_band();
    }
  }

 private:
  static constexpr int64_t kBandFloats = 4096;
  using Row = float[kMaxStepSize];

  Matrix token_row(const Tensor& tensor, int64_t token) const {
    return matrix_of(tensor, {item_, token, head_, kColumn}).from(0, first_row_);
  }
  Matrix head_row(const Tensor& tensor) const {
    return matrix_of(tensor, {head_, kColumn}).from(0, first_row_);
  }
  Matrix band_in(int64_t slot) const {
    return matrix_of(args_.state, {slot, head_, kRow, kColumn}).from(first_row_);
  }

  void zero_output() {
    std::fill_n(y_, kMaxStepSize, 0.0F);
    for (int64_t token = 0; token < p_.tokens; ++token)
      store_row(y_, rows_, token_row(p_.output, token));
  }

  void update_band() {
    const Matrix scratch = matrix_of(band_, width_);
    const Matrix initial = band_in(slots_.source());
    Matrix before = scratch;
    if (slots_.starts_from_zero()) {
      std::fill_n(band_, rows_ * width_, 0.0F);
    } else if (is_float_rows(initial, p_.state_size)) {
      before = initial;
    } else {
      load_rows(initial, rows_, p_.state_size, band_, width_);
    }
    for (int64_t token = 0; token < p_.tokens; ++token) {
      load_inputs(token);
      const int64_t slot = slots_.after(token + 1);
      const StateTarget after(initial, slot >= 0 ? band_in(slot) : Matrix{}, scratch,
                              p_.state_size);
      update(before, after);
      after.finish(rows_, p_.state_size);
      store_output(token);
      before = after.held();
    }
  }

  // values[i] = function(values[i], other[i], i), a vector at a time.
  template <class Function>
  void apply_along_band(float* values, const Matrix& other, Function function) {
    load_row(other, rows_, buffer_);
    for (int64_t i = 0; i < rows_; i += kLanes)
      store(function(load(values + i), load(buffer_ + i), i), values + i);
  }

  void load_inputs(int64_t token) {
    const int64_t group = head_ / (p_.heads / p_.groups);
    load_row(matrix_of(p_.b, {item_, token, group, kColumn}), p_.state_size, b_);
    load_row(matrix_of(p_.c, {item_, token, group, kColumn}), p_.state_size, c_);
    load_row(token_row(p_.x, token), rows_, x_);
    load_row(token_row(p_.dt, token), rows_, dt_);
    if (args_.dt_bias)
      apply_along_band(dt_, head_row(args_.dt_bias),
                       [](Vector dt, Vector bias, int64_t) { return dt + bias; });
    for (int64_t i = 0; i < rows_ && args_.dt_softplus; i += kLanes)
      store(softplus(load(dt_ + i)), dt_ + i);
  }

  void store_output(int64_t token) {
    if (args_.d)
      apply_along_band(y_, head_row(args_.d), [&](Vector y, Vector d, int64_t i) {
        return hn::MulAdd(d, load(x_ + i), y);
      });
    if (p_.z)
      apply_along_band(y_, token_row(p_.z, token), [](Vector y, Vector z, int64_t) {
        return y * activate<Activation::silu>(z);
      });
    store_row(y_, rows_, token_row(p_.output, token));
  }

  HWY_NOINLINE void update(const Matrix& before, const StateTarget& after) {
    const Matrix a = matrix_of(args_.a, {head_, kRow, kColumn}).from(first_row_);
    if (a.column_bytes != 0) {
      for (int64_t row = 0; row < rows_; ++row) {
        load_row(a.from(row), p_.state_size, buffer_);
        update_rows<1>(before, after, row, [&](int, int64_t n) SOLKERN_INLINE_LAMBDA {
          return exp(splat(dt_[row]) * load(buffer_ + n));
        });
      }
      return;
    }
    // As in Mamba-2, whose rows then have one decay each. They wait in y_.
    std::copy_n(dt_, round_up(rows_, kLanes), y_);
    apply_along_band(y_, a.transposed(),
                     [](Vector dt, Vector rate, int64_t) { return exp(dt * rate); });
    constexpr int kRows = 4;
    int64_t row = 0;
    const auto decay = [&](int i, int64_t) SOLKERN_INLINE_LAMBDA { return splat(y_[row + i]); };
    for (; row + kRows <= rows_; row += kRows) update_rows<kRows>(before, after, row, decay);
    for (; row < rows_; ++row) update_rows<1>(before, after, row, decay);
  }

  template <int kRows, class Decay>
  HWY_INLINE void update_rows(Matrix before, StateTarget after, int64_t first, Decay decay) {
    constexpr int64_t kLines = kRows * kLanes * sizeof(float) / kCacheLine;
    StateLookahead lookahead = lookahead_;
    const int64_t width = width_;
    Tile<kRows, 1> inputs;
    inputs.for_each([&](int i, int64_t, Vector& input)
                        SOLKERN_INLINE_LAMBDA { input = splat(dt_[first + i] * x_[first + i]); });
    Tile<kRows, 1> sums;
    for (int64_t n = 0; n < width; n += kLanes) {
      lookahead.fetch_lines(kLines);
      const Vector b = load(b_ + n);
      const Vector c = load(c_ + n);
      sums.for_each([&](int i, int64_t, Vector& sum) SOLKERN_INLINE_LAMBDA {
        const Vector old = load(reinterpret_cast<const float*>(before.address(first + i)) + n);
        const Vector h = hn::MulAdd(decay(i, n), old, inputs.at(i, 0) * b);
        after.put(h, first + i, n);
        sum = hn::MulAdd(h, c, sum);
      });
    }
    sums.for_each([&](int i, int64_t, Vector& sum)
                      SOLKERN_INLINE_LAMBDA { y_[first + i] = sum_of_lanes(sum); });
    lookahead_ = lookahead;
  }

  const SsdStepParams& p_;
  const SsdStepArgs& args_;
  int64_t item_;
  int64_t head_;
  SequenceSlots slots_;
  int64_t width_;
  int64_t first_row_ = 0;  // Of the band.
  int64_t rows_ = 0;
  StateLookahead lookahead_;
  alignas(kCacheLine) Row b_, c_, x_, dt_, y_, buffer_;
  alignas(kCacheLine) float band_[kBandFloats];
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
void ssd_step_cpu<Isa::SOLKERN_ISA>(int threads, const SsdStepParams& params) {
  const double states = cpu::product_of(params.x.elements(), params.state_size);
  cpu::parallel_for(
      cpu::threads_for_work(threads, 3 * states, states), params.batch * params.heads,
      [&](int, int64_t task) {
        cpu::HWY_NAMESPACE::HeadStep(params, task / params.heads, task % params.heads).run();
      });
}

}  // namespace solkern
