// What host code and kernels share. A kernel takes one plain struct of parameters.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/dtype.h"
#include "solkern/tensor.h"

namespace solkern::cuda {

inline constexpr int kWarpSize = 32;
// The 16-bit elements in a 16-byte copy, which is also one row of a tensor core's square.
inline constexpr int kVector = 8;
inline constexpr float kLog2E = 1.4426950408889634F;

template <class Params>
struct Kernel {
  void (*function)(Params);
  int threads;
  int shared_bytes = 0;
  int blocks_in_cluster = 1;
};

// The driver's description of a tensor, for the copy engine of sm_90 and later.
struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

// A tensor as a kernel sees it. `data` is null if it is absent.
template <int kRank>
struct View {
  View() = default;
  View(const Tensor& tensor) : data(const_cast<void*>(tensor.data())), dtype(tensor.dtype()) {
    std::copy(tensor.strides().begin(), tensor.strides().end(), strides);
  }

  void* data = nullptr;
  int64_t strides[kRank] = {};
  DType dtype = DType::float32;
};

static_assert(kDTypeCount == 7, "check for_16_bit_type, and the loads and stores of cuda/tile");

// Calls `visit.template operator()<type>()` for one of the two 16-bit types.
template <class Visitor>
auto for_16_bit_type(DType dtype, Visitor visit) {
#ifdef SOLKERN_ONLY_TYPE  // An exported solution refuses the other, and has little time to compile.
  static_cast<void>(dtype);
  return visit.template operator()<DType::SOLKERN_ONLY_TYPE>();
#else
  return dtype == DType::bfloat16 ? visit.template operator()<DType::bfloat16>()
                                  : visit.template operator()<DType::float16>();
#endif
}

// Calls `visit.template operator()<type, depth>()`, for states of depth 64 or 128.
template <class Visitor>
auto for_type_and_depth(DType dtype, int64_t depth, Visitor visit) {
  return for_16_bit_type(dtype, [&]<DType kType>() {
    return depth == 64 ? visit.template operator()<kType, 64>()
                       : visit.template operator()<kType, 128>();
  });
}

// Calls `visit.template operator()<index>()` for an index below kCount: the step from a run-time
// entry of a table of configurations to its kernel.
template <size_t kCount, class Visitor>
auto for_index(size_t index, Visitor visit) {
  if constexpr (kCount > 1) {
    if (index < kCount - 1) return for_index<kCount - 1>(index, visit);
  }
  return visit.template operator()<kCount - 1>();
}

}  // namespace solkern::cuda
