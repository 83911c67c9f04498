#include "cpu/weight_panels.h"

#include "cpu/arithmetic.h"
#include "cpu/parallel.h"
#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

WeightPanels::WeightPanels(DType dtype, const Extents& shape, Arithmetic arithmetic)
    : arithmetic_(arithmetic), dtype_(dtype), outputs_(shape[0]), inputs_(shape[1]) {}

WeightPanels::WeightPanels(const Linear& linear, Arithmetic arithmetic) {
  if (const PackedWeight::State* packed = packed_state(linear)) {
    *this = WeightPanels(packed->dtype, packed->shape,
                         packed_arithmetic(kIsa, packed->dtype, packed->precision));
    lay_out(packed->memory.data());
    // A 16-bit weight that was packed for int16 serves float32 arithmetic from its plain copy.
    if (arithmetic != arithmetic_) blocks_ = nullptr;
    arithmetic_ = arithmetic;
  } else {
    const auto& weight = std::get<Tensor>(linear.weight);
    *this = WeightPanels(weight.dtype(), weight.shape(), arithmetic);
    plain_ = matrix_of(weight, {kRow, kColumn});
  }
}

int64_t WeightPanels::lay_out(std::byte* memory) {
  Arena arena(memory);
  const int64_t size = size_of(dtype_);
  if (arithmetic_ == Arithmetic::float32 && dtype_ != DType::float32) {
    transposed_panels_ = {arena.take<std::byte>(panels() * inputs_, kPanel * size), dtype_,
                          kPanel * size, size};
  } else {
    blocks_ = arena.take<PanelBlock>(panels(), blocks());
  }
  if (arithmetic_ == Arithmetic::int16) {
    plain_ = {arena.take<std::byte>(outputs_, inputs_ * size), dtype_, inputs_ * size, size};
  }
  return arena.used();
}

int64_t WeightPanels::packed_size(const Tensor& weight, Arithmetic arithmetic) {
  return WeightPanels(weight.dtype(), weight.shape(), arithmetic).lay_out(nullptr);
}

void WeightPanels::pack_all(const Tensor& weight, Arithmetic arithmetic, int threads,
                            std::byte* memory) {
  const WeightPanels from(Linear{.weight = weight}, arithmetic);
  WeightPanels to(weight.dtype(), weight.shape(), arithmetic);
  to.lay_out(memory);
  threads = threads_for_work(threads, 0, product_of(2, weight.elements()));
  parallel_for(threads, from.panels() * from.blocks(), [&](int, int64_t task) {
    const int64_t panel = task / from.blocks();
    const int64_t block = task % from.blocks();
    PackingScratch scratch{};
    if (to.blocks_ != nullptr) from.pack(panel, block, scratch, to.blocks_[task]);
    const Source given = from.source(panel, block);
    HWY_ALIGN float values[kMaxBlockDepth * kPanel];
    if (to.plain_.data != nullptr) {
      load_rows(given.matrix, given.rows, given.columns, values, kMaxBlockDepth);
      store_rows(values, kMaxBlockDepth, given.rows, given.columns, to.source(panel, block).matrix);
    } else if (to.transposed_panels_.data != nullptr) {
      from.pack_plain<Float32>(given, scratch, values);
      store_rows(values, kPanel, given.columns, kPanel, to.source(panel, block).matrix);
    }
  });
}

WeightPanels::Source WeightPanels::source(int64_t panel, int64_t block) const {
  const int64_t input = block * block_depth(arithmetic_);
  if (transposed_panels_.data != nullptr) {
    return {transposed_panels_.from(panel * inputs_ + input), depth(block), kPanel};
  }
  return {plain_.from(panel * kPanel, input), std::min(kPanel, outputs_ - panel * kPanel),
          depth(block)};
}

void WeightPanels::pack(int64_t panel, int64_t block, PackingScratch& scratch,
                        PanelBlock& to) const {
  const Source from = source(panel, block);
  if (arithmetic_ == Arithmetic::int16) {
    pack_int16(from, scratch, to);
  } else if (arithmetic_ == Arithmetic::bfloat16) {
    pack_plain<Bfloat16>(from, scratch, to.words);
  } else if (transposed_panels_.data != nullptr) {
    load_rows(from.matrix, from.rows, from.columns, to.words, kPanel);
  } else {
    pack_plain<Float32>(from, scratch, to.words);
  }
}

// In every format, a panel's columns past the last output hold anything. Their sums are never read.
template <class Format>
void WeightPanels::pack_plain(const Source& from, PackingScratch& scratch, Word* to) const {
  for (int64_t first = 0; first < from.rows; first += kLanes) {
    pack_left<Format>(from.matrix.from(first), std::min(kLanes, from.rows - first), from.columns,
                      scratch.values, kMaxBlockDepth);
    transpose(scratch.values, kMaxBlockDepth, kLanes, words_for<Format>(from.columns), to + first,
              kPanel);
  }
}

void WeightPanels::pack_int16(const Source& from, PackingScratch& scratch, PanelBlock& to) const {
  const int64_t depth = from.columns;
  const bool in_place =
      dtype_ == DType::float32 && from.matrix.has_contiguous_rows() && depth == padded(depth);
  const int64_t word_count = round_up(words_for<Int16>(depth), 2);
  float min_mean = kLargestInt16;
  float max_deviation = 0.0F;
  to.max_systematic_error = 0.0F;
  for (int64_t first = 0; first < from.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, from.rows - first);
    Matrix rows = from.matrix.from(first);
    if (!in_place) {
      if (depth != padded(depth)) std::fill_n(scratch.values, count * kMaxBlockDepth, 0.0F);
      load_rows(rows, count, depth, scratch.values, kMaxBlockDepth);
      rows = matrix_of(scratch.values, kMaxBlockDepth);
    }
    const auto row = [&](int64_t i) { return reinterpret_cast<const float*>(rows.address(i)); };
    // Measuring all the rows first lets their square roots and divisions overlap.
    BlockStatistics measured[kLanes];
    for (int64_t i = 0; i < count; ++i) measured[i] = measure_block(row(i), depth);
    for (int64_t i = 0; i < count; ++i) {
      BlockStatistics& column = measured[i];
      quantize(row(i), depth, column, scratch.words + i * kBlockWords);
      to.scales[first + i] = column.scale;
      to.systematic_errors[first + i] = column.systematic_error;
      to.corrections[first + i] = column.correction;
      if (column.scale > 0.0F) min_mean = std::min(min_mean, column.mean);
      max_deviation = std::max(max_deviation, column.deviation);
      to.max_systematic_error = std::max(to.max_systematic_error, column.systematic_error);
    }
    transpose(scratch.words, kBlockWords, kLanes, word_count, to.words + first, kPanel);
  }
  to.min_mean = min_mean * std::sqrt(static_cast<float>(depth));
  to.max_deviation = max_deviation * std::sqrt(static_cast<float>(depth));
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
