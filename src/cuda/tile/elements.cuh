// Elements in global memory whose dtype is a run-time value. Main loops do not use these.
#pragma once

#include "cuda/ptx/convert.cuh"
#include "cuda/ptx/memory.cuh"
#include "cuda/tile/warp.cuh"

namespace solkern::cuda {

// Axes that are left out at the end count as 0.
template <int kRank, class... Indices>
SOLKERN_DEVICE int64_t offset_of(const View<kRank>& view, Indices... indices) {
  static_assert(sizeof...(indices) <= kRank);
  int axis = 0;
  int64_t offset = 0;
  ((offset += indices * view.strides[axis++]), ...);
  return offset;
}

template <class T, int kRank, class... Indices>
SOLKERN_DEVICE T* address_of(const View<kRank>& view, Indices... indices) {
  return static_cast<T*>(view.data) + offset_of(view, indices...);
}

template <int kRank, class... Indices>
SOLKERN_DEVICE void prefetch(const View<kRank>& view, Indices... indices) {
  prefetch_to_l2(static_cast<char*>(view.data) + size_of(view.dtype) * offset_of(view, indices...));
}

SOLKERN_DEVICE float2 unpack(uint32_t pair, DType dtype) {
  return dtype == DType::bfloat16 ? unpack<DType::bfloat16>(pair) : unpack<DType::float16>(pair);
}

SOLKERN_DEVICE uint32_t pack(float first, float second, DType dtype) {
  return dtype == DType::bfloat16 ? pack<DType::bfloat16>(first, second)
                                  : pack<DType::float16>(first, second);
}

template <int kRank, class... Indices>
SOLKERN_DEVICE float load_float(const View<kRank>& view, Indices... indices) {
  if (view.dtype == DType::float32) return *address_of<float>(view, indices...);
  return unpack(*address_of<uint16_t>(view, indices...), view.dtype).x;
}

template <int kRank, class... Indices>
SOLKERN_DEVICE void store_float(float value, const View<kRank>& view, Indices... indices) {
  if (view.dtype == DType::float32) {
    *address_of<float>(view, indices...) = value;
  } else {
    *address_of<uint16_t>(view, indices...) = static_cast<uint16_t>(pack(value, 0, view.dtype));
  }
}

template <int kRank, class... Indices>
SOLKERN_DEVICE float load_float_or(float otherwise, const View<kRank>& optional,
                                   Indices... indices) {
  return optional.data != nullptr ? load_float(optional, indices...) : otherwise;
}

template <int kRank, class... Indices>
SOLKERN_DEVICE int64_t load_index(const View<kRank>& view, Indices... indices) {
  return view.dtype == DType::int32 ? *address_of<int32_t>(view, indices...)
                                    : *address_of<int64_t>(view, indices...);
}

// Neighbouring elements of a row: four or eight of them, aligned to their whole size.
template <int kCount>
struct Run {
  static_assert(kCount == 4 || kCount == 8);

  static SOLKERN_DEVICE Run all(float value) {
    Run run;
    for (float& element : run.values) element = value;
    return run;
  }

  static SOLKERN_DEVICE Run load(const void* data, DType dtype, int64_t offset) {
    Run run;
    if (dtype == DType::float32) {
      const auto* from = reinterpret_cast<const float4*>(static_cast<const float*>(data) + offset);
      SOLKERN_UNROLL
      for (int i = 0; i < kCount; i += 4) {
        const float4 four = from[i / 4];
        run[i] = four.x, run[i + 1] = four.y, run[i + 2] = four.z, run[i + 3] = four.w;
      }
    } else {
      const Pairs pairs =
          *reinterpret_cast<const Pairs*>(static_cast<const uint16_t*>(data) + offset);
      SOLKERN_UNROLL
      for (int i = 0; i < kCount; i += 2) {
        const float2 two = unpack(pairs.words[i / 2], dtype);
        run[i] = two.x, run[i + 1] = two.y;
      }
    }
    return run;
  }

  // From an optional contiguous vector.
  static SOLKERN_DEVICE Run load_or(float otherwise, const View<1>& vector, int offset) {
    return vector.data != nullptr ? load(vector.data, vector.dtype, offset) : all(otherwise);
  }

  SOLKERN_DEVICE void store(void* data, DType dtype, int64_t offset) const {
    if (dtype == DType::float32) {
      auto* to = reinterpret_cast<float4*>(static_cast<float*>(data) + offset);
      SOLKERN_UNROLL
      for (int i = 0; i < kCount; i += 4) {
        to[i / 4] = {values[i], values[i + 1], values[i + 2], values[i + 3]};
      }
    } else {
      Pairs pairs;
      SOLKERN_UNROLL
      for (int i = 0; i < kCount; i += 2)
        pairs.words[i / 2] = pack(values[i], values[i + 1], dtype);
      *reinterpret_cast<Pairs*>(static_cast<uint16_t*>(data) + offset) = pairs;
    }
  }

  SOLKERN_DEVICE float& operator[](int i) { return values[i]; }
  SOLKERN_DEVICE float operator[](int i) const { return values[i]; }

  struct alignas(2 * kCount) Pairs {
    uint32_t words[kCount / 2];
  };

  float values[kCount];
};

// function(runs[i]...) for each i.
template <int kCount, class Function, class... Runs>
SOLKERN_DEVICE Run<kCount> map(Function function, const Run<kCount>& first, const Runs&... others) {
  Run<kCount> result;
  SOLKERN_UNROLL
  for (int i = 0; i < kCount; ++i) result[i] = function(first[i], others[i]...);
  return result;
}

}  // namespace solkern::cuda
