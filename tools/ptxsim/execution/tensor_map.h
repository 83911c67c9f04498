#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "checks/memory_access.h"

namespace ptxsim {

// The simulator's contents for the 128 opaque bytes of a CUtensorMap.
struct TensorMap {
  static constexpr int kMostAxes = 5;
  static constexpr uint64_t kMark = 0x70616D726F736E74;
  // Drivers up to 13.1 set this flag for a tensor under 128 KiB, and the program must clear it.
  static constexpr uint64_t kSmallTensorFault = uint64_t{1} << 21;

  // Throws a Stop unless an encoded one is there.
  static TensorMap at(Warp& warp, int lane, const Address& address);

  int64_t row_bytes() const { return int64_t{box[0]} * element_bytes; }
  // In shared memory. A swizzled row takes the swizzle's whole span.
  int64_t row_pitch() const { return swizzle_bytes > 16 ? swizzle_bytes : row_bytes(); }
  int64_t rows() const;

  // Calls visit(global address, offset in the box, bytes) for the parts of the box at `corner` that
  // are inside the tensor.
  void for_each_row(std::span<const int64_t> corner,
                    const std::function<void(uint64_t, int64_t, int64_t)>& visit) const;

  uint64_t mark;
  uint64_t flags;
  uint64_t address;
  std::array<uint64_t, kMostAxes> strides;  // In bytes.
  std::array<uint64_t, kMostAxes> sizes;
  std::array<uint16_t, kMostAxes> box;
  uint8_t axes;
  uint8_t element_bytes;
  uint8_t swizzle_bytes;
};
static_assert(sizeof(TensorMap) <= 128);

}  // namespace ptxsim
