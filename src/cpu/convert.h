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

// Makes a right operand's words from two rows of 16-bit elements, 2·kLanes columns at a time.
HWY_INLINE void interleave_rows(const void* first, const void* second, int64_t columns, Word* to) {
  for (int64_t column = 0; column < columns; column += 2 * kLanes) {
    const auto a = hn::LoadU(kInt16, static_cast<const int16_t*>(first) + column);
    const auto b = hn::LoadU(kInt16, static_cast<const int16_t*>(second) + column);
    store(hn::BitCast(kFloat, hn::InterleaveWholeLower(kInt16, a, b)), to + column);
    store(hn::BitCast(kFloat, hn::InterleaveWholeUpper(kInt16, a, b)), to + column + kLanes);
  }
}

// Turns a left operand into a right one. It moves whole squares of kLanes, padding and all.
void transpose(const Word* from, int64_t from_stride, int64_t rows, int64_t columns, Word* to,
               int64_t to_stride);

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
