// Tensor maps, through which TMA copies boxes of 16-bit elements to and from swizzled tiles. What
// lies outside the tensor reads as zero, and is not written.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

// For k [tokens, heads, 128], in boxes of 64 tokens and with coordinates (column, head, token):
//
//   MappedTensor(k, 128, {{heads, head_stride}, {tokens, token_stride, 64}}).encode()
class MappedTensor {
 public:
  struct Axis {
    int64_t size;
    int64_t stride;  // In elements.
    int box = 1;     // At most 256. The box's rows run through the earlier axes first.
  };

  // There are at most four axes. A box is as wide as its tile's panel: 64 columns, or 32.
  MappedTensor(const void* data, int64_t columns, std::initializer_list<Axis> axes,
               int box_columns = 64);

  // Coordinates are 32-bit, and the driver takes only positive strides of whole vectors.
  bool can_be_mapped() const;
  TensorMap encode() const;

 private:
  static constexpr size_t kMostAxes = 5;

  const void* data_;
  std::array<Axis, kMostAxes> axes_;  // The columns first.
  size_t rank_ = 1;
};

}  // namespace solkern::cuda
