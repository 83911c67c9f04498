// Vectors for one instruction set. Every file that includes this one is compiled once for each set
// (cmake/Sources.cmake), into a namespace of that set's own.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/arena.h"
#include "core/arithmetic.h"
#include "core/instruction_set.h"
#include "core/views.h"

// For loops over registers, which must be unrolled for their arrays to stay out of memory.
#define SOLKERN_UNROLL _Pragma("GCC unroll 32")
#define SOLKERN_INLINE_LAMBDA __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr Isa kIsa = Isa::SOLKERN_ISA;

using FloatTag = hn::ScalableTag<float>;
using Vector = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloat;
inline constexpr hn::RebindToSigned<FloatTag> kInt32;
inline constexpr hn::Repartition<int16_t, FloatTag> kInt16;
inline constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kBfloat16;

inline constexpr int64_t kLanes = hn::MaxLanes(kFloat);
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLowest = std::numeric_limits<float>::lowest();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloat, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kFloat); }
HWY_INLINE float sum_of_lanes(Vector vector) { return hn::ReduceSum(kFloat, vector); }
HWY_INLINE float max_of_lanes(Vector vector) { return hn::ReduceMax(kFloat, vector); }
HWY_INLINE void store(Vector vector, float* to) { hn::StoreU(vector, kFloat, to); }

template <class Narrow>
HWY_INLINE Vector widen(Narrow narrow) {
  const Vector wide = hn::PromoteTo(kFloat, narrow);
  if constexpr (HWY_TARGET == HWY_SSE2 && std::is_same_v<hn::TFromV<Narrow>, hwy::float16_t>) {
    // Highway's emulation turns infinity and NaN into large numbers.
    return hn::Or(wide, hn::IfThenElseZero(hn::Abs(wide) >= splat(65536.0F), splat(kInfinity)));
  }
  return wide;
}

// The loads and stores below convert between float32 lanes and T: float, or Highway's float16_t or
// bfloat16_t.
template <class T>
HWY_INLINE Vector load(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return hn::LoadU(kFloat, from);
  } else {
    return widen(hn::LoadU(hn::Rebind<T, FloatTag>(), from));
  }
}

// Reads at most `count` elements. Lanes past them are zero.
template <class T>
HWY_INLINE Vector load_first(const T* from, int64_t count) {
  const auto lanes = static_cast<size_t>(std::clamp<int64_t>(count, 0, kLanes));
  if constexpr (sizeof(T) == 4) {
    return hn::LoadN(kFloat, from, lanes);
  } else {
    const auto bits =
        hn::LoadN(hn::Rebind<int16_t, FloatTag>(), reinterpret_cast<const int16_t*>(from), lanes);
    return widen(hn::BitCast(hn::Rebind<T, FloatTag>(), bits));
  }
}

template <class T>
HWY_INLINE void store_first(Vector vector, T* to, int64_t count) {
  const auto lanes = static_cast<size_t>(std::clamp<int64_t>(count, 0, kLanes));
  if constexpr (sizeof(T) == 4) {
    hn::StoreN(vector, kFloat, to, lanes);
  } else {
    const hn::Rebind<int16_t, FloatTag> bits;
    hn::StoreN(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<T, FloatTag>(), vector)), bits,
               reinterpret_cast<int16_t*>(to), lanes);
  }
}

// Calls `visit.template operator()<T>()` with the element type of a floating-point dtype.
template <class Visitor>
HWY_INLINE void with_element_type(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::float32: return visit.template operator()<float>();
    case DType::bfloat16: return visit.template operator()<hwy::bfloat16_t>();
    case DType::float16: return visit.template operator()<hwy::float16_t>();
    case DType::int32:
    case DType::int64:
    case DType::float8_e4m3fn:
    case DType::boolean: break;
  }
  __builtin_unreachable();  // The ops' checks let only those three through.
}

// L1 is best even for data that is evicted again before its use, unless it would push out a
// product's operand.
enum class Cache { l1 = 3, l2 = 2 };

template <Cache kCache = Cache::l1>
HWY_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, static_cast<int>(kCache));
  asm volatile("");  // g++ deletes loops and functions that only prefetch.
}

template <Cache kCache = Cache::l1>
HWY_INLINE void prefetch_rows(const Matrix& matrix, int64_t rows, int64_t columns) {
  if (!matrix.has_contiguous_rows()) return;
  const int64_t bytes = columns * matrix.column_bytes;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* start = matrix.address(row);
    for (int64_t offset = 0; offset < bytes; offset += kCacheLine) prefetch<kCache>(start + offset);
    prefetch<kCache>(start + bytes - 1);  // An unaligned row ends in one more line.
  }
}

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
