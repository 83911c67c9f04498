// Moves between callers' tensors, of any dtype and strides, and the kernels' own arrays.
#pragma once

#include "core/views.h"
#include "cpu/formats.h"
#include "cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// The width of an array that has room for every function below to pad `columns`.
constexpr int64_t padded(int64_t columns) { return round_up(columns, 2 * kLanes); }

// Copies to floats, and pads each row with zeros to a whole vector.
void load_rows(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t stride);

inline void load_row(const Matrix& from, int64_t columns, float* to) {
  load_rows(from, 1, columns, to, 0);
}

inline float load_element(const Matrix& from) {
  float lanes[kLanes];
  load_row(from, 1, lanes);
  return lanes[0];
}

// Reads whole vectors, and writes exactly `columns` of each row.
void store_rows(const float* from, int64_t stride, int64_t rows, int64_t columns, const Matrix& to);

inline void store_row(const float* from, int64_t columns, const Matrix& to) {
  store_rows(from, 0, 1, columns, to);
}

// Packs [rows, depth] as a left operand, [rows][words], with zeros to a whole vector of words.
template <class Format>
void pack_left(const Matrix& from, int64_t rows, int64_t depth, Word* to, int64_t stride);

// Packs [depth, columns] as a right operand, [words][columns], with zeros to a whole vector.
template <class Format>
void pack_right(const Matrix& from, int64_t depth, int64_t columns, Word* to, int64_t stride);

// A right operand's words for kLanes columns, from two rows of 16-bit elements. Asking for both
// halves of 2·kLanes aligned columns costs only two loads.
HWY_INLINE Vector interleave_rows(const void* first, const void* second, int64_t column) {
  const int64_t start = column & -(2 * kLanes);
  const auto a = hn::LoadU(kInt16, static_cast<const int16_t*>(first) + start);
  const auto b = hn::LoadU(kInt16, static_cast<const int16_t*>(second) + start);
  return hn::BitCast(kFloat, column == start ? hn::InterleaveWholeLower(kInt16, a, b)
                                             : hn::InterleaveWholeUpper(kInt16, a, b));
}

// Turns a left operand into a right one. It reads and writes whole kLanes × kLanes blocks, so both
// arrays need that padding. With T = double, it moves pairs of words as one, and the sizes and
// strides count pairs.
template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
               int64_t to_stride);

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
