#include "cpu/activations.h"

#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

Activations::Activations(Arena& arena, Arithmetic arithmetic, int64_t most_rows, int64_t most_width)
    : arithmetic_(arithmetic), floats_(arena, most_rows, most_width) {
  const int64_t rows = round_up(most_rows, kBandRows);
  const int64_t blocks = ceil_div(most_width, block_depth(arithmetic));
  words_ = arena.take<Word>(rows, blocks * kBlockWords);
  scales_ = arena.take<float>(rows, blocks);
  excess_ = arena.take<int32_t>(rows, blocks);
}

void Activations::pack(int64_t index, int64_t begin, int64_t end) const {
  float* values = row(index);
  if (end == width_) std::fill(values + end, values + padded(end), 0.0F);
  const int64_t step = block_depth(arithmetic_);
  for (int64_t start = begin, block = begin / step; start < end; start += step, ++block) {
    const int64_t depth = std::min(step, end - start);
    const float* from = values + start;
    Word* to = words(index, block);
    if (arithmetic_ == Arithmetic::int16) {
      *scales(index, block) = quantize(from, depth, int16_factor(from, depth), to);
      *excess(index, block) = excess_of(to, words_for<Int16>(depth));
    } else if (arithmetic_ == Arithmetic::bfloat16) {
      pack_left<Bfloat16>(matrix_of(from, 0), 1, depth, to, 0);
    } else {
      pack_left<Float32>(matrix_of(from, 0), 1, depth, to, 0);
    }
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
