#include "cpu/weight_panels.h"

#include "cpu/parallel.h"
#include "cpu/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

// Whether all but a few input channels have weights of the usual size. A model can pair small
// weights with large activations, and int16 keeps little of either. Activations that pass their own
// test cannot have most of their energy in so few channels.
bool uses_its_channels(const float* channel_use, int64_t depth) {
  constexpr float kWeakBelow = 0.25F;
  constexpr int64_t kChannelsForEachWeakOne = 64;
  Vector total = zeros();
  for (int64_t i = 0; i < depth; i += kLanes) total = total + load(channel_use + i);
  const Vector weak = splat(kWeakBelow * sum_of_lanes(total) / static_cast<float>(depth));
  size_t weak_channels = 0;
  for (int64_t i = 0; i < depth; i += kLanes) {
    const auto exists = hn::FirstN(kFloat, static_cast<size_t>(std::min(kLanes, depth - i)));
    weak_channels += hn::CountTrue(kFloat, hn::And(exists, load(channel_use + i) < weak));
  }
  return static_cast<int64_t>(weak_channels) <= depth / kChannelsForEachWeakOne;
}

}  // namespace

WeightPanels::WeightPanels(DType dtype, const Extents& shape, Arithmetic arithmetic)
    : arithmetic_(arithmetic), dtype_(dtype), outputs_(shape[0]), inputs_(shape[1]) {}

WeightPanels::WeightPanels(const Linear& linear, Arithmetic arithmetic) {
  if (const PackedWeight::State* packed = packed_state(linear)) {
    *this = WeightPanels(packed->dtype, packed->shape, arithmetic);
    lay_out(packed->memory.data());
  } else {
    const auto& weight = std::get<Tensor>(linear.weight);
    *this = WeightPanels(weight.dtype(), weight.shape(), arithmetic);
    tensor_ = matrix_of(weight, {kRow, kColumn});
  }
}

int64_t WeightPanels::lay_out(std::byte* memory) {
  Arena arena(memory);
  const bool would_widen = arithmetic_ == Arithmetic::float32 && dtype_ != DType::float32;
  if (!would_widen) blocks_ = arena.take<PanelBlock>(panels(), blocks());
  if (would_widen || arithmetic_ == Arithmetic::int16) {
    const int64_t size = size_of(dtype_);
    elements_ = {arena.take<std::byte>(panels() * inputs_, kPanel * size), dtype_, kPanel * size,
                 size};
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
  parallel_for(threads, from.panels() * from.blocks(), [&](int, int64_t task) {
    const int64_t panel = task / from.blocks();
    const int64_t block = task % from.blocks();
    PackingScratch scratch{};
    if (to.blocks_ != nullptr) from.pack(panel, block, scratch, to.blocks_[task]);
    if (to.elements_.data == nullptr) return;
    HWY_ALIGN float exact[kMostBlockDepth * kPanel];
    from.load_exact(panel, block, scratch, exact);
    store_rows(exact, kPanel, from.depth(block), kPanel, to.source(panel, block).matrix);
  });
}

WeightPanels::Source WeightPanels::source(int64_t panel, int64_t block) const {
  const int64_t input = block * block_depth(arithmetic_);
  if (elements_.data != nullptr) {
    return {elements_.from(panel * inputs_ + input), depth(block), kPanel};
  }
  return {tensor_.from(panel * kPanel, input), std::min(kPanel, outputs_ - panel * kPanel),
          depth(block)};
}

void WeightPanels::pack(int64_t panel, int64_t block, PackingScratch& scratch,
                        PanelBlock& to) const {
  if (arithmetic_ == Arithmetic::int16) {
    pack_int16(source(panel, block), scratch, to);
  } else if (arithmetic_ == Arithmetic::bfloat16) {
    pack_plain<Bfloat16>(source(panel, block), scratch, to.words);
  } else {
    load_exact(panel, block, scratch, to.words);
  }
}

void WeightPanels::load_exact(int64_t panel, int64_t block, PackingScratch& scratch,
                              float* to) const {
  const Source from = source(panel, block);
  if (elements_.data != nullptr) {
    load_rows(from.matrix, from.rows, from.columns, to, kPanel);
  } else {
    pack_plain<Float32>(from, scratch, to);
  }
}

// Here and below, columns past the last output hold anything. Their sums are never read.
template <class Format>
void WeightPanels::pack_plain(const Source& from, PackingScratch& scratch, Word* to) const {
  for (int64_t first = 0; first < from.rows; first += kLanes) {
    pack_left<Format>(from.matrix.from(first), std::min(kLanes, from.rows - first), from.columns,
                      scratch.values, kMostBlockDepth);
    transpose(scratch.values, kMostBlockDepth, kLanes, words_for<Format>(from.columns), to + first,
              kPanel);
  }
}

void WeightPanels::pack_int16(const Source& from, PackingScratch& scratch, PanelBlock& to) const {
  const int64_t depth = from.columns;
  const bool in_place =
      dtype_ == DType::float32 && from.matrix.has_contiguous_rows() && depth == padded(depth);
  const int64_t word_count = round_up(words_for<Int16>(depth), 2);
  to.needs_float32 = true;
  std::fill_n(scratch.channel_use, padded(depth), 0.0F);
  for (int64_t first = 0; first < from.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, from.rows - first);
    Matrix rows = from.matrix.from(first);
    if (!in_place) {
      if (depth != padded(depth)) std::fill_n(scratch.values, count * kMostBlockDepth, 0.0F);
      load_rows(rows, count, depth, scratch.values, kMostBlockDepth);
      rows = matrix_of(scratch.values, kMostBlockDepth);
    }
    const auto row = [&](int64_t i) { return reinterpret_cast<const float*>(rows.address(i)); };
    float factors[kLanes];
    for (int64_t i = 0; i < count; ++i) factors[i] = int16_factor(row(i), depth);
    for (int64_t i = 0; i < count; ++i) {
      if (factors[i] == kNeedsFloat32) return;
      Word* words = scratch.words + i * kBlockWords;
      to.scales[first + i] = quantize(row(i), depth, factors[i], words);
      to.excess[first + i] = excess_of(words, word_count);
      for (int64_t at = 0; at < depth; at += kLanes) {
        float* use = scratch.channel_use + at;
        store(hn::MulAdd(hn::Abs(load(row(i) + at)), splat(factors[i]), load(use)), use);
      }
    }
    transpose(scratch.words, kBlockWords, kLanes, word_count, to.words + first, kPanel);
  }
  to.needs_float32 = !uses_its_channels(scratch.channel_use, depth);
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
