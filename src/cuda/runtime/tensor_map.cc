#include "cuda/runtime/tensor_map.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "cuda/runtime/api.h"

namespace solkern::cuda {
namespace {

// Drivers up to 13.1 set a bit in the maps of small tensors that must be clear. The limits are
// those of the same repair in CUTLASS's make_tma_copy_desc.
void repair(TensorMap& map, int64_t spanned_bytes) {
  constexpr int kLastFaultyDriver = 13010;
  constexpr int64_t kSmallTensor = int64_t{128} * 1024;
  constexpr uint64_t kFaultyBit = uint64_t{1} << 21;
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  if (driver <= kLastFaultyDriver && spanned_bytes < kSmallTensor) map.opaque[1] &= ~kFaultyBit;
}

}  // namespace

MappedTensor::MappedTensor(const void* data, int64_t columns, std::initializer_list<Axis> axes,
                           int box_columns)
    : data_(data), axes_{{{columns, 1, box_columns}}} {
  // A single entry may have any stride, which the driver would still judge.
  for (const Axis& axis : axes)
    axes_.at(rank_++) = {axis.size, axis.size == 1 ? kVector : axis.stride, axis.box};
}

bool MappedTensor::can_be_mapped() const {
  const auto has_size = [](const Axis& axis) { return axis.size > 0 && axis.size <= INT32_MAX; };
  const auto has_stride = [](const Axis& axis) {
    return axis.stride > 0 && axis.stride % kVector == 0 && axis.stride < int64_t{1} << 39;
  };
  return reinterpret_cast<uintptr_t>(data_) % (kVector * sizeof(uint16_t)) == 0 &&
         std::all_of(axes_.begin(), axes_.begin() + rank_, has_size) &&
         std::all_of(axes_.begin() + 1, axes_.begin() + rank_, has_stride);
}

TensorMap MappedTensor::encode() const {
  static const auto kEncoder = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(
      driver_function("cuTensorMapEncodeTiled"));
  constexpr std::array<cuuint32_t, kMostAxes> kEveryElement = {1, 1, 1, 1, 1};
  std::array<cuuint64_t, kMostAxes> sizes{};
  std::array<cuuint64_t, kMostAxes> strides{};
  std::array<cuuint32_t, kMostAxes> box{};
  int64_t spanned = 1;
  for (size_t i = 0; i < rank_; ++i) {
    sizes[i] = axes_[i].size;
    strides[i] = sizeof(uint16_t) * axes_[i].stride;
    box[i] = axes_[i].box;
    spanned += (axes_[i].size - 1) * axes_[i].stride;
  }
  CUtensorMap map;
  const CUresult status =
      kEncoder(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank_, const_cast<void*>(data_), sizes.data(),
               &strides[1], box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               box[0] == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail_system("cannot make a tensor map: driver error {}", static_cast<int>(status));
  auto encoded = std::bit_cast<TensorMap>(map);
  repair(encoded, spanned * int64_t{sizeof(uint16_t)});
  return encoded;
}

}  // namespace solkern::cuda
