// A linear layer's weight as right operands: blocks of one panel of outputs by 128 words of inputs.
#pragma once

#include "core/packed_weight.h"
#include "cpu/convert.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// With the widest vectors a block fills 32 KB, and stays in the L1 cache while rows stream past it.
inline constexpr int64_t kBlockWords = 128;
inline constexpr int64_t kMaxBlockDepth = 2 * kBlockWords;

constexpr int64_t block_depth(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::float32 ? kBlockWords : 2 * kBlockWords;
}

struct alignas(kCacheLine) PanelBlock {
  Word words[kBlockWords * kPanel];
  // For int16 only: each column's BlockStatistics.
  float scales[kPanel];
  float systematic_errors[kPanel];
  int32_t corrections[kPanel];
  // Over the columns that are not zero, and multiplied by the square root of the block's depth.
  float min_mean;
  float max_deviation;
  float max_systematic_error;
};

// What packing needs on each thread.
struct PackingScratch {
  HWY_ALIGN float values[kLanes * kMaxBlockDepth];
  HWY_ALIGN Word columns[kMaxBlockDepth * kLanes];
};

// A weight that is either the caller's tensor or was packed beforehand.
//
// What a packed weight holds depends on the arithmetic that it was packed for:
//   - int16: the blocks, and a plain copy of the weight for whatever is computed in float32;
//   - float32, from 16-bit elements: those elements as [panel][input][kPanel], to be widened;
//   - otherwise: the blocks alone.
class WeightPanels {
 public:
  WeightPanels() = default;
  WeightPanels(const Linear& linear, Arithmetic arithmetic);

  static int64_t packed_size(const Tensor& weight, Arithmetic arithmetic);
  static void pack_all(const Tensor& weight, Arithmetic arithmetic, int threads, std::byte* memory);

  DType dtype() const { return dtype_; }
  int64_t outputs() const { return outputs_; }
  int64_t panels() const { return ceil_div(outputs_, kPanel); }
  int64_t blocks() const { return ceil_div(inputs_, block_depth(arithmetic_)); }
  int64_t depth(int64_t block) const {
    return std::min(block_depth(arithmetic_), inputs_ - block * block_depth(arithmetic_));
  }

  // Null unless it was packed beforehand.
  const PanelBlock* ready(int64_t panel, int64_t block) const {
    return blocks_ != nullptr ? blocks_ + panel * blocks() + block : nullptr;
  }
  void pack(int64_t panel, int64_t block, PackingScratch& scratch, PanelBlock& to) const;
  // [outputs, inputs]: the caller's tensor or a plain copy. Null if there is neither.
  const Matrix& plain() const { return plain_; }

  // The memory that pack() will read.
  struct Source {
    Matrix matrix;
    int64_t rows = 0;
    int64_t columns = 0;
  };
  Source source(int64_t panel, int64_t block) const;

 private:
  WeightPanels(DType dtype, const Extents& shape, Arithmetic arithmetic);

  int64_t lay_out(std::byte* memory);
  template <class Format>
  void pack_plain(const Source& from, PackingScratch& scratch, Word* to) const;
  void pack_int16(const Source& from, PackingScratch& scratch, PanelBlock& to) const;

  Arithmetic arithmetic_{};
  DType dtype_{};
  int64_t outputs_ = 0;
  int64_t inputs_ = 0;
  Matrix plain_;
  Matrix transposed_panels_;
  PanelBlock* blocks_ = nullptr;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
