// The driver's encoding of tensor maps, and the runtime's way to the driver's functions.
#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "execution/tensor_map.h"
#include "runtime/contexts.h"
#include "runtime/simulator.h"

using namespace ptxsim;

namespace {

template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) throw Stop(Fault::refused_launch, "in a tensor map, " + text(format, args...));
}

uint8_t bytes_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return 4;
    default: throw Stop(Fault::unsupported, text("tensor maps of type {}", static_cast<int>(type)));
  }
}

// The limits are those in the driver's documentation of cuTensorMapEncodeTiled.
void check_limits(const TensorMap& map) {
  require(map.address % 16 == 0, "the address must be aligned to 16 bytes, got {:#x}", map.address);
  for (int axis = 0; axis < map.axes; ++axis) {
    require(map.sizes[axis] - 1 <= UINT32_MAX, "size {} must be from 1 to 2^32, got {}", axis,
            map.sizes[axis]);
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "the box's size {} must be from 1 to 256",
            axis);
    require(axis == 0 || (map.strides[axis] % 16 == 0 && map.strides[axis] >> 40 == 0),
            "stride {} must be a multiple of 16 bytes below 2^40, got {}", axis, map.strides[axis]);
  }
  require(map.row_bytes() % 16 == 0, "the box's rows must be a multiple of 16 bytes, got {}",
          map.row_bytes());
  require(map.row_bytes() <= map.row_pitch(),
          "the box's rows must fit the swizzle's {} bytes, got {}", map.row_pitch(),
          map.row_bytes());
}

constexpr uint64_t kSmallTensorBytes = uint64_t{128} * 1024;

uint64_t spanned_bytes(const TensorMap& map) {
  uint64_t bytes = map.element_bytes;
  for (int axis = 0; axis < map.axes; ++axis) bytes += (map.sizes[axis] - 1) * map.strides[axis];
  return bytes;
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t axes,
                      void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                      const cuuint32_t* box, const cuuint32_t* steps,
                      CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                      CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  if (!has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const cudaError_t status = Simulator::call([&](Simulator& simulator) {
    require(simulator.device->has_clusters(), "the device must be sm_90 or later");
    require(reinterpret_cast<uintptr_t>(encoded) % 64 == 0,
            "the map itself must be aligned to 64 bytes");
    require(axes >= 1 && axes <= TensorMap::kMostAxes, "there must be 1 to 5 axes, got {}", axes);
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || swizzle > CU_TENSOR_MAP_SWIZZLE_128B ||
        fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || std::count(steps, steps + axes, 1) != axes) {
      throw Stop(
          Fault::unsupported,
          "tensor maps that interleave, skip elements, fill with NaN or swizzle wider pieces");
    }
    TensorMap map{};
    map.mark = TensorMap::kMark;
    map.address = reinterpret_cast<uint64_t>(address);
    map.axes = static_cast<uint8_t>(axes);
    map.element_bytes = bytes_of(type);
    map.swizzle_bytes = static_cast<uint8_t>(16 << swizzle);
    for (cuuint32_t axis = 0; axis < axes; ++axis) {
      map.strides[axis] = axis > 0 ? strides[axis - 1] : map.element_bytes;
      map.sizes[axis] = sizes[axis];
      map.box[axis] = static_cast<uint16_t>(std::min<cuuint32_t>(box[axis], UINT16_MAX));
    }
    check_limits(map);
    if (spanned_bytes(map) < kSmallTensorBytes) map.flags = TensorMap::kSmallTensorFault;
    *encoded = {};
    std::memcpy(encoded, &map, sizeof(map));
    return cudaSuccess;
  });
  return status == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

extern "C" CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                                        unsigned long long,
                                                        cudaDriverEntryPointQueryResult* result) {
  return Simulator::call([&](Simulator&) {
    const std::map<std::string_view, void*> functions = {
        {"cuCtxGetCurrent", reinterpret_cast<void*>(get_current_context)},
        {"cuCtxSetCurrent", reinterpret_cast<void*>(set_current_context)},
        {"cuTensorMapEncodeTiled", reinterpret_cast<void*>(encode_tiled)}};
    if (!functions.contains(name)) throw Stop(Fault::unsupported, text("the driver's {}", name));
    *function = functions.at(name);
    if (result != nullptr) *result = cudaDriverEntryPointSuccess;
    return cudaSuccess;
  });
}
