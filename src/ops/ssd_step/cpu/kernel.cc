// Mamba-2's one-token update on the CPU:  h ← exp(dt·a)·h + dt·x·bᵀ;  y = (h·c + d∘x) ∘ silu(z).
//
// A task is one head of one batch item. It is bound by memory: each row of the state is read and
// written once.
#include "cpu/convert.h"
#include "cpu/math.h"
#include "cpu/parallel.h"
#include "ops/ssd_step/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

class HeadStep {
 public:
  HeadStep(const SsdStepParams& params, int64_t item, int64_t head)
      : p_(params), args_(params.args), item_(item), head_(head) {}

  void run() {
    const int64_t slot = args_.state_indices ? index_at(args_.state_indices, item_) : item_;
    if (slot < 0) {
      std::fill_n(y_, p_.head_size, 0.0F);
    } else {
      load_inputs();
      update(matrix_of(args_.state, {slot, head_, kRow, kColumn}));
      if (args_.d)
        apply_along_head(
            y_, matrix_of(args_.d, {head_, kColumn}),
            [&](Vector y, Vector d, int64_t i) { return hn::MulAdd(d, load(x_ + i), y); });
      if (args_.z)
        apply_along_head(y_, head_row(args_.z), [](Vector y, Vector z, int64_t) {
          return y * activate<Activation::silu>(z);
        });
    }
    store_row(y_, p_.head_size, head_row(args_.output));
  }

 private:
  using Row = float[kMaxStepSize];

  Matrix head_row(const Tensor& tensor) const { return matrix_of(tensor, {item_, head_, kColumn}); }

  // values[i] = function(values[i], other[i], i), a vector at a time.
  template <class Function>
  void apply_along_head(float* values, const Matrix& other, Function function) {
    load_row(other, p_.head_size, buffer_);
    for (int64_t i = 0; i < p_.head_size; i += kLanes)
      store(function(load(values + i), load(buffer_ + i), i), values + i);
  }

  void load_inputs() {
    const int64_t group = head_ / (p_.heads / p_.groups);
    load_row(matrix_of(args_.b, {item_, group, kColumn}), p_.state_size, b_);
    load_row(matrix_of(args_.c, {item_, group, kColumn}), p_.state_size, c_);
    load_row(head_row(args_.x), p_.head_size, x_);
    load_row(head_row(args_.dt), p_.head_size, dt_);
    if (args_.dt_bias)
      apply_along_head(dt_, matrix_of(args_.dt_bias, {head_, kColumn}),
                       [](Vector dt, Vector bias, int64_t) { return dt + bias; });
    for (int64_t i = 0; i < p_.head_size && args_.dt_softplus; i += kLanes)
      store(softplus(load(dt_ + i)), dt_ + i);
  }

  void update(const Matrix& state) {
    const Matrix a = matrix_of(args_.a, {head_, kRow, kColumn});
    if (a.column_bytes == 0) {  // As in Mamba-2, whose rows then have one decay each.
      std::copy_n(dt_, kMaxStepSize, y_);
      apply_along_head(y_, a.transposed(),
                       [](Vector dt, Vector rate, int64_t) { return exp(dt * rate); });
      for (int64_t row = 0; row < p_.head_size; ++row) {
        update_row(state, row, [decay = y_[row]](int64_t) { return splat(decay); });
      }
      return;
    }
    Row rates;
    for (int64_t row = 0; row < p_.head_size; ++row) {
      load_row(a.from(row), p_.state_size, rates);
      update_row(state, row, [&](int64_t n) { return exp(splat(dt_[row]) * load(rates + n)); });
    }
  }

  template <class Decay>
  HWY_INLINE void update_row(const Matrix& state, int64_t row, Decay decay) {
    const int64_t size = p_.state_size;
    const bool is_direct =
        state.dtype == DType::float32 && state.has_contiguous_rows() && size % kLanes == 0;
    float* values = is_direct ? reinterpret_cast<float*>(state.address(row)) : buffer_;
    if (!is_direct) load_row(state.from(row), size, buffer_);
    const Vector input = splat(dt_[row] * x_[row]);
    Vector sum = zeros();
    for (int64_t n = 0; n < size; n += kLanes) {
      const Vector h = hn::MulAdd(decay(n), load(values + n), input * load(b_ + n));
      store(h, values + n);
      sum = hn::MulAdd(h, load(c_ + n), sum);
    }
    if (!is_direct) store_row(buffer_, size, state.from(row));
    y_[row] = sum_of_lanes(sum);
  }

  const SsdStepParams& p_;
  const SsdStepArgs& args_;
  int64_t item_;
  int64_t head_;
  alignas(kCacheLine) Row b_, c_, x_, dt_, y_, buffer_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
void ssd_step_cpu<Isa::SOLKERN_ISA>(int threads, const SsdStepParams& params) {
  const double states = cpu::product_of(params.args.x.elements(), params.state_size);
  cpu::parallel_for(
      cpu::threads_for_work(threads, 3 * states, states), params.batch * params.heads,
      [&](int, int64_t task) {
        cpu::HWY_NAMESPACE::HeadStep(params, task / params.heads, task % params.heads).run();
      });
}

}  // namespace solkern
