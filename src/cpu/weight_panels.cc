#include "cpu/weight_panels.h"

#include "cpu/arithmetic.h"
#include "cpu/parallel.h"
#include "cpu/quantize_columns.h"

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
  const Word* columns = scratch.columns;
  const auto of_floats = [columns](int64_t word) SOLKERN_INLINE_LAMBDA {
    return ElementPairs::of_floats(load(columns + 2 * word * kLanes),
                                   load(columns + (2 * word + 1) * kLanes));
  };
  const auto of_bfloat16 = [columns](int64_t word) SOLKERN_INLINE_LAMBDA {
    return ElementPairs::of_bfloat16(load(columns + word * kLanes));
  };
  Vector min_mean = splat(kLargestInt16);
  Vector max_deviation = zeros();
  Vector max_systematic_error = zeros();
  for (int64_t first = 0; first < from.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, from.rows - first);
    Matrix rows = from.matrix.from(first);
    const bool is_whole = count == kLanes && depth == padded(depth);
    if (!is_whole || dtype_ == DType::float16 || !rows.has_contiguous_rows() ||
        rows.row_bytes % static_cast<int64_t>(sizeof(Word)) != 0) {
      if (!is_whole) std::fill_n(scratch.values, kLanes * kMaxBlockDepth, 0.0F);
      load_rows(rows, count, depth, scratch.values, kMaxBlockDepth);
      rows = matrix_of(scratch.values, kMaxBlockDepth);
    }
    const bool has_pairs = rows.dtype == DType::bfloat16;
    transpose(reinterpret_cast<const Word*>(rows.data),
              rows.row_bytes / static_cast<int64_t>(sizeof(Word)), kLanes,
              has_pairs ? depth / 2 : padded(depth), scratch.columns, kLanes);
    const auto [statistics, corrections] =
        has_pairs ? quantize_columns(of_bfloat16, depth, to.words + first)
                  : quantize_columns(of_floats, depth, to.words + first);
    store(statistics.scale, to.scales + first);
    store(statistics.systematic_error, to.systematic_errors + first);
    hn::StoreU(hn::BitCast(kInt32, corrections), kInt32, to.corrections + first);
    min_mean =
        hn::IfThenElse(statistics.scale > zeros(), hn::Min(min_mean, statistics.mean), min_mean);
    max_deviation = hn::Max(max_deviation, statistics.deviation);
    max_systematic_error = hn::Max(max_systematic_error, statistics.systematic_error);
  }
  to.min_mean = hn::ReduceMin(kFloat, min_mean) * std::sqrt(static_cast<float>(depth));
  to.max_deviation = max_of_lanes(max_deviation) * std::sqrt(static_cast<float>(depth));
  to.max_systematic_error = max_of_lanes(max_systematic_error);
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
