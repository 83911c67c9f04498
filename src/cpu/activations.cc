#include "cpu/activations.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

Activations::Activations(Arena& arena, Arithmetic arithmetic, int64_t max_rows, int64_t max_width)
    : arithmetic_(arithmetic), floats_(arena, max_rows, max_width) {
  const int64_t rows = ceil_div(max_rows, kBandRows) * kSlotsInBlock;
  const int64_t blocks = ceil_div(max_width, block_depth(arithmetic));
  words_ = arena.take<Word>(rows, blocks * kBlockWords);
  statistics_ = arena.take<BlockStatistics>(rows, blocks);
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
      BlockStatistics measured = measure_block(from, depth);
      quantize(from, depth, measured, to);
      *statistics(index, block) = measured;
    } else if (arithmetic_ == Arithmetic::bfloat16) {
      pack_left<Bfloat16>(matrix_of(from, 0), 1, depth, to, 0);
    } else {
      pack_left<Float32>(matrix_of(from, 0), 1, depth, to, 0);
    }
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
