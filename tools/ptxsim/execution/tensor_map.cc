#include "execution/tensor_map.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "checks/report.h"

namespace ptxsim {

TensorMap TensorMap::at(Warp& warp, int lane, const Address& address) {
  constexpr int kAlignment = 64;
  if (address.evaluate(warp)[lane] % kAlignment != 0)
    throw Stop(Fault::misaligned, "a tensor map must be aligned to 64 bytes", lane);
  std::array<std::byte, 128> bytes;
  for (int first = 0; first < std::ssize(bytes); first += 16) {
    Address piece = address;
    piece.offset += first;
    std::memcpy(&bytes[first], access(warp, Mask{1} << lane, piece, 16, Use::read)[lane], 16);
  }
  TensorMap map;
  std::memcpy(&map, bytes.data(), sizeof(map));
  if (map.mark != kMark)
    throw Stop(Fault::undefined_behaviour, "no tensor map was encoded there", lane);
  if ((map.flags & kSmallTensorFault) != 0) {
    throw Stop(Fault::undefined_behaviour,
               "the map of a tensor under 128 KiB must have bit 21 of its second word cleared",
               lane);
  }
  return map;
}

int64_t TensorMap::rows() const {
  return std::accumulate(box.begin() + 1, box.begin() + axes, int64_t{1}, std::multiplies());
}

void TensorMap::for_each_row(std::span<const int64_t> corner,
                             const std::function<void(uint64_t, int64_t, int64_t)>& visit) const {
  const int64_t first = std::max<int64_t>(corner[0], 0);
  const int64_t end = std::min<int64_t>(corner[0] + box[0], sizes[0]);
  for (int64_t row = 0; row < rows() && first < end; ++row) {
    uint64_t start = address + first * element_bytes;
    bool is_inside = true;
    for (int64_t axis = 1, rest = row; axis < axes; rest /= box[axis++]) {
      const uint64_t index = corner[axis] + rest % box[axis];
      is_inside = is_inside && index < sizes[axis];
      start += index * strides[axis];
    }
    if (is_inside)
      visit(start, row * row_pitch() + (first - corner[0]) * element_bytes,
            (end - first) * element_bytes);
  }
}

}  // namespace ptxsim
