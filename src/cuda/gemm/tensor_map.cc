#include "cuda/gemm/tensor_map.h"

#include <cudaTypedefs.h>

#include <bit>

#include "core/fail.h"
#include "cuda/gemm/gemm.h"
#include "cuda/runtime/api.h"

namespace solkern::cuda {
namespace {

// Drivers up to 13.1 set a bit in the maps of small tensors that must be clear. The limits are
// those of the same repair in CUTLASS's make_tma_copy_desc.
TensorMap repaired(TensorMap map, int64_t spanned_bytes) {
  constexpr int kLastFaultyDriver = 13010;
  constexpr int64_t kSmallTensor = int64_t{128} * 1024;
  constexpr uint64_t kFaultyBit = uint64_t{1} << 21;
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  if (driver <= kLastFaultyDriver && spanned_bytes < kSmallTensor) map.opaque[1] &= ~kFaultyBit;
  return map;
}

struct RowAxis {
  int64_t size;
  int rows_in_step;
  int box;
};

TensorMap encode(const MappedMatrix& source, std::initializer_list<RowAxis> row_axes) {
  static const auto kEncoder = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(
      driver_function("cuTensorMapEncodeTiled"));
  constexpr size_t kMostAxes = 5;
  constexpr std::array<cuuint32_t, kMostAxes> kEveryElement = {1, 1, 1, 1, 1};
  std::array<cuuint64_t, kMostAxes> sizes = {static_cast<cuuint64_t>(source.columns)};
  std::array<cuuint32_t, kMostAxes> box = {kSlice};
  std::array<cuuint64_t, kMostAxes - 1> strides{};
  cuuint32_t axes = 1;
  for (const RowAxis& axis : row_axes) {
    strides.at(axes - 1) = sizeof(uint16_t) * source.matrix.stride * axis.rows_in_step;
    sizes.at(axes) = axis.size;
    box.at(axes++) = axis.box;
  }
  CUtensorMap map;
  const CUresult status = kEncoder(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, axes, source.matrix.data, sizes.data(), strides.data(),
      box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail_system("cannot make a tensor map: driver error {}", static_cast<int>(status));
  const int64_t spanned = (source.rows - 1) * source.matrix.stride + source.columns;
  return repaired(std::bit_cast<TensorMap>(map), spanned * int64_t{sizeof(uint16_t)});
}

}  // namespace

TensorMap MappedMatrix::in_order(int box_rows) const {
  return encode(*this, {{rows, 1, box_rows}});
}

// From the fastest: the two rows of a pair, the four lanes, a run's pairs, and the groups.
TensorMap MappedMatrix::in_runs(int box_rows, int run) const {
  const int group = 4 * run;
  return encode(
      *this,
      {{2, 1, 2}, {4, run, 4}, {run / 2, 2, run / 2}, {rows / group, group, box_rows / group}});
}

}  // namespace solkern::cuda
