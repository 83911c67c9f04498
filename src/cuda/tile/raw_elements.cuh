// Loads of elements whose dtype is a run-time value, kept apart from their conversion. A conversion
// waits for its load, so load_float and Run::load can cost a trip to memory each. With these, load
// everything first and call value() afterwards, and it all takes one trip:
//
//   const RawFloat x = RawFloat::load(p.x, item, head);
//   const RawFloat bias = RawFloat::load_if(p.bias.data != nullptr, p.bias, head);
//   use(x.value() + bias.value());
//
// What load_if does not read has the value 0. Loads of different widths never share a register,
// because the second would wait for the first even if only one of them runs.
#pragma once

#include "cuda/ptx/predicated_load.cuh"
#include "cuda/tile/elements.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE const char* float_address(const void* data, DType dtype, int64_t offset) {
  return static_cast<const char*>(data) + (offset << (dtype == DType::float32 ? 2 : 1));
}

struct RawFloat {
  template <int kRank, class... Indices>
  static SOLKERN_DEVICE RawFloat load_if(bool reads, const View<kRank>& view, Indices... indices) {
    const char* from = float_address(view.data, view.dtype, offset_of(view, indices...));
    const bool is_wide = view.dtype == DType::float32;
    return {load_global_if<uint32_t>(reads && is_wide, from),
            load_global_if<uint16_t>(reads && !is_wide, from), view.dtype};
  }

  template <int kRank, class... Indices>
  static SOLKERN_DEVICE RawFloat load(const View<kRank>& view, Indices... indices) {
    return load_if(true, view, indices...);
  }

  SOLKERN_DEVICE float value() const {
    const float of_float16 = unpack<DType::float16>(narrow).x;
    return dtype == DType::float16 ? of_float16 : __uint_as_float(wide + (narrow << 16));
  }

  uint32_t wide;  // Either this or `narrow` is 0.
  uint32_t narrow;
  DType dtype;
};

// An int32 or an int64.
struct RawIndex {
  template <int kRank, class... Indices>
  static SOLKERN_DEVICE RawIndex load_if(bool reads, const View<kRank>& view, Indices... indices) {
    const bool is_wide = view.dtype == DType::int64;
    const int32_t* from =
        static_cast<const int32_t*>(view.data) + (offset_of(view, indices...) << (is_wide ? 1 : 0));
    return {load_global_if<uint32_t>(reads, from),
            load_global_if<uint32_t>(reads && is_wide, from + 1), is_wide};
  }

  template <int kRank, class... Indices>
  static SOLKERN_DEVICE RawIndex load(const View<kRank>& view, Indices... indices) {
    return load_if(true, view, indices...);
  }

  SOLKERN_DEVICE int64_t value() const {
    return is_wide ? static_cast<int64_t>(uint64_t{high} << 32 | low) : static_cast<int32_t>(low);
  }

  uint32_t low;
  uint32_t high;
  bool is_wide;
};

template <int kCount>
struct RawRun {
  static SOLKERN_DEVICE RawRun load_if(bool reads, const void* data, DType dtype, int64_t offset) {
    const char* from = float_address(data, dtype, offset);
    const bool is_wide = dtype == DType::float32;
    if constexpr (kCount == 8) {
      const uint4 a = load_global_if<uint4>(reads, from);
      const uint4 b = load_global_if<uint4>(reads && is_wide, from + sizeof(uint4));
      return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, dtype};
    } else {
      const uint4 a = load_global_if<uint4>(reads && is_wide, from);
      const uint2 b = load_global_if<uint2>(reads && !is_wide, from);
      return {{a.x, a.y, a.z, a.w, b.x, b.y}, dtype};
    }
  }

  static SOLKERN_DEVICE RawRun load(const void* data, DType dtype, int64_t offset) {
    return load_if(true, data, dtype, offset);
  }

  SOLKERN_DEVICE Run<kCount> value() const {
    Run<kCount> run;
    SOLKERN_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const float2 pair = unpack(words[kFirstPair + i / 2], dtype);
      run[i] = dtype == DType::float32 ? __uint_as_float(words[i]) : pair.x;
      run[i + 1] = dtype == DType::float32 ? __uint_as_float(words[i + 1]) : pair.y;
    }
    return run;
  }

  static constexpr int kFirstPair = kCount == 8 ? 0 : kCount;  // The word where 16-bit data starts.

  uint32_t words[std::max(kCount, kFirstPair + kCount / 2)];
  DType dtype;
};

}  // namespace solkern::cuda
