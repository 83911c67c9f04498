// Loads many runs of one tensor, whose dtype is a run-time value, in one trip to memory: it
// branches once, loads all, and then converts. For runs of several tensors, see raw_elements.cuh.
#pragma once

#include "cuda/tile/elements.cuh"

namespace solkern::cuda {

// runs[i] starts at element offset(i). It is unspecified unless is_wanted(i).
template <int kRuns, class Offset, class IsWanted>
SOLKERN_DEVICE void load_runs(Run<4> (&runs)[kRuns], const void* data, DType dtype, Offset offset,
                              IsWanted is_wanted) {
  if (dtype == DType::float32) {
    SOLKERN_UNROLL
    for (int i = 0; i < kRuns; ++i) {
      runs[i] = is_wanted(i) ? Run<4>::load(data, DType::float32, offset(i)) : Run<4>::all(0);
    }
    return;
  }
  uint2 pairs[kRuns];
  SOLKERN_UNROLL
  for (int i = 0; i < kRuns; ++i) {
    const auto* from = static_cast<const uint16_t*>(data) + offset(i);
    pairs[i] = is_wanted(i) ? *reinterpret_cast<const uint2*>(from) : uint2{};
  }
  const auto widen = [&]<DType kType>() {
    SOLKERN_UNROLL
    for (int i = 0; i < kRuns; ++i) {
      const float2 first = unpack<kType>(pairs[i].x);
      const float2 second = unpack<kType>(pairs[i].y);
      runs[i] = {first.x, first.y, second.x, second.y};
    }
  };
  if (dtype == DType::bfloat16) {
    widen.template operator()<DType::bfloat16>();
  } else {
    widen.template operator()<DType::float16>();
  }
}

// The same from an optional tensor.
template <int kRuns, class Offset, class IsWanted>
SOLKERN_DEVICE void load_runs_or(float otherwise, Run<4> (&runs)[kRuns], const void* data,
                                 DType dtype, Offset offset, IsWanted is_wanted) {
  if (data != nullptr) return load_runs(runs, data, dtype, offset, is_wanted);
  SOLKERN_UNROLL
  for (Run<4>& run : runs) run = Run<4>::all(otherwise);
}

}  // namespace solkern::cuda
