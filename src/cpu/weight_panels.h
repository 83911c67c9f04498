// A linear layer's weight as right operands: blocks of one panel of outputs by 128 words of inputs.
#pragma once

#include "core/packed_weight.h"
#include "cpu/convert.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// With the widest vectors a block fills 32 KB, and stays in the L1 cache while rows stream past it.
inline constexpr int64_t kBlockWords = 128;
inline constexpr int64_t kMostBlockDepth = 2 * kBlockWords;

constexpr int64_t block_depth(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::float32 ? kBlockWords : 2 * kBlockWords;
}

struct alignas(kCacheLine) PanelBlock {
  Word words[kBlockWords * kPanel];
  // For int16 only.
  float scales[kPanel];
  int32_t excess[kPanel];
  bool needs_float32;
};

// What packing needs on each thread.
struct PackingScratch {
  HWY_ALIGN float values[kLanes * kMostBlockDepth];
  HWY_ALIGN Word words[kLanes * kBlockWords];
  HWY_ALIGN float channel_use[kMostBlockDepth];
};

// A weight that is either the caller's tensor or was packed beforehand.
//
// A packed weight holds the blocks, unless they would be float32 copies of 16-bit numbers. Where
// the blocks are missing or inexact, it holds the weight's own elements too, as
// [panel][input][kPanel].
class WeightPanels {
 public:
  WeightPanels() = default;
  WeightPanels(const Linear& linear, Arithmetic arithmetic);

  static int64_t packed_size(const Tensor& weight, Arithmetic arithmetic);
  static void pack_all(const Tensor& weight, Arithmetic arithmetic, int threads, std::byte* memory);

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
  // The block without rounding, as [depth][kPanel].
  void load_exact(int64_t panel, int64_t block, PackingScratch& scratch, float* to) const;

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
  Matrix tensor_;
  Matrix elements_;
  PanelBlock* blocks_ = nullptr;
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
