#include "cpu/feed_forward.h"

#include <atomic>

#include "cpu/math.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

template <Activation kActivation>
void gate_row(const float* gate, const float* up, int64_t columns, float* hidden) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(activate<kActivation>(load(gate + i)) * load(up + i), hidden + i);
  }
}

auto gate_row_for(Activation activation) {
  if (activation == Activation::silu) return gate_row<Activation::silu>;
  return activation == Activation::gelu ? gate_row<Activation::gelu>
                                        : gate_row<Activation::gelu_tanh>;
}

}  // namespace

void gate_and_up(const LinearEngine& engine, const Activations& input, const Linear& gate,
                 const Linear& up, Activation activation, Activations& hidden) {
  const auto gate_one_row = gate_row_for(activation);
  const int64_t width = output_width(gate);
  hidden.reset(input.rows(), width);
  // Packing needs whole blocks of a row. If any output tile is narrower, a second pass packs.
  std::atomic<bool> is_packed = true;
  engine.multiply(input, {&gate, &up}, [&](const OutputTile& sums) {
    const int64_t end = sums.first_column + sums.columns;
    const bool is_whole_blocks =
        sums.first_column % kMaxBlockDepth == 0 && (end % kMaxBlockDepth == 0 || end == width);
    if (!is_whole_blocks) is_packed.store(false, std::memory_order_relaxed);
    for (int64_t i = 0; i < sums.rows; ++i) {
      const int64_t row = sums.first_row + i;
      gate_one_row(sums.row(i, 0), sums.row(i, 1), sums.columns,
                   hidden.row(row) + sums.first_column);
      if (is_whole_blocks) hidden.pack(row, sums.first_column, end);
    }
  });
  if (!is_packed) engine.prepare(hidden, input.rows(), width, [](int64_t, float*) {});
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
