// A thread's place in its block, and sums and maxima across the lanes of a warp.
#pragma once

#include <limits>

#include "cuda/ptx/base.cuh"
#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

inline constexpr unsigned kAllLanes = ~0U;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kLowest = std::numeric_limits<float>::lowest();

SOLKERN_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
SOLKERN_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
SOLKERN_DEVICE int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }

// The block's dynamic shared memory.
template <class Layout>
SOLKERN_DEVICE Layout& shared_memory() {
  extern __shared__ __align__(1024) unsigned char shared_bytes[];
  return *reinterpret_cast<Layout*>(shared_bytes);
}

// Over the lanes whose indices differ only in the bits from kFirst up to, but not including, kEnd.
template <int kFirst = 1, int kEnd = kWarpSize, class T>
SOLKERN_DEVICE T sum_over_lanes(T value) {
  SOLKERN_UNROLL
  for (int bit = kFirst; bit < kEnd; bit *= 2) value += __shfl_xor_sync(kAllLanes, value, bit);
  return value;
}

// Passes over NaN.
template <int kFirst = 1, int kEnd = kWarpSize>
SOLKERN_DEVICE float maximum_over_lanes(float value) {
  SOLKERN_UNROLL
  for (int bit = kFirst; bit < kEnd; bit *= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, bit));
  }
  return value;
}

// The sum over this lane and those below it.
template <class T>
SOLKERN_DEVICE T running_sum_over_lanes(T value) {
  SOLKERN_UNROLL
  for (int step = 1; step < kWarpSize; step *= 2) {
    const T below = __shfl_up_sync(kAllLanes, value, step);
    if (lane_index() >= step) value += below;
  }
  return value;
}

}  // namespace solkern::cuda
