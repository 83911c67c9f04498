// Addressing inside tensors whose dtype and strides are run-time values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "core/dtype.h"
#include "solkern/tensor.h"

namespace solkern {

// Rows and columns from one corner of a tensor. Its extent is the user's to know.
struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  int64_t row_bytes = 0;
  int64_t column_bytes = 0;

  std::byte* address(int64_t row, int64_t column = 0) const {
    return data + row * row_bytes + column * column_bytes;
  }
  Matrix from(int64_t row, int64_t column = 0) const {
    return {address(row, column), dtype, row_bytes, column_bytes};
  }
  Matrix transposed() const { return {data, dtype, column_bytes, row_bytes}; }
  bool has_contiguous_rows() const { return column_bytes == size_of(dtype); }
};

inline Matrix matrix_of(const float* data, int64_t row_stride) {
  constexpr int64_t kBytes = sizeof(float);
  return {reinterpret_cast<std::byte*>(const_cast<float*>(data)), DType::float32,
          row_stride * kBytes, kBytes};
}

// In matrix_of's index, the axis that runs along the rows or the columns.
inline constexpr int64_t kRow = -1;
inline constexpr int64_t kColumn = -2;

// matrix_of(q, {b, kRow, h, kColumn}) is NumPy's q[b, :, h, :]. Without kRow it is a single row.
inline Matrix matrix_of(const Tensor& tensor, std::initializer_list<int64_t> index) {
  const int64_t size = size_of(tensor.dtype());
  Matrix matrix{static_cast<std::byte*>(const_cast<void*>(tensor.data())), tensor.dtype(), 0, size};
  int axis = 0;
  for (const int64_t position : index) {
    const int64_t bytes = tensor.strides()[axis++] * size;
    if (position == kRow) {
      matrix.row_bytes = bytes;
    } else if (position == kColumn) {
      matrix.column_bytes = bytes;
    } else {
      matrix.data += position * bytes;
    }
  }
  return matrix;
}

// An element of a float32 tensor in host memory.
inline float& float_at(const Tensor& tensor, std::initializer_list<int64_t> index) {
  return *reinterpret_cast<float*>(matrix_of(tensor, index).data);
}

inline int64_t last_size(const Tensor& tensor) { return tensor.shape()[tensor.rank() - 1]; }

// A tensor's rows run along its last axis, and are numbered through all the others in order.
inline int64_t row_count(const Tensor& tensor) {
  int64_t rows = 1;
  for (int axis = 0; axis + 1 < tensor.rank(); ++axis) rows *= tensor.shape()[axis];
  return rows;
}

inline Matrix row_of(const Tensor& tensor, int64_t row) {
  const int64_t size = size_of(tensor.dtype());
  int64_t offset = 0;
  for (int axis = tensor.rank() - 2; axis >= 0; --axis) {
    offset += row % tensor.shape()[axis] * tensor.strides()[axis];
    row /= tensor.shape()[axis];
  }
  return {static_cast<std::byte*>(const_cast<void*>(tensor.data())) + offset * size, tensor.dtype(),
          0, tensor.strides()[tensor.rank() - 1] * size};
}

static_assert(kDTypeCount == 7, "if the new dtype is an integer, teach index_at");

// An entry of an int32, int64 or boolean tensor in host memory.
inline int64_t index_at(const std::byte* entry, DType dtype) {
  if (dtype == DType::boolean) return static_cast<int64_t>(*entry);
  return dtype == DType::int32 ? *reinterpret_cast<const int32_t*>(entry)
                               : *reinterpret_cast<const int64_t*>(entry);
}
inline int64_t index_at(const Matrix& indices, int64_t column) {
  return index_at(indices.address(0, column), indices.dtype);
}
inline int64_t index_at(const Tensor& indices, int64_t position) {
  return index_at(matrix_of(indices, {position}).data, indices.dtype());
}
inline int64_t index_at(const Tensor& indices, int64_t row, int64_t column) {
  return index_at(matrix_of(indices, {row, column}).data, indices.dtype());
}

// With one more axis, of size 1, before `axis`. An absent tensor stays absent.
inline Tensor with_axis(const Tensor& tensor, int axis) {
  if (!tensor) return tensor;
  const auto inserted = [&](const Extents& extents, int64_t value) {
    std::array<int64_t, Extents::kMaxRank> values{};
    *std::copy_n(extents.begin(), axis, values.begin()) = value;
    std::copy(extents.begin() + axis, extents.end(), values.begin() + axis + 1);
    return Extents(std::span<const int64_t>(values.data(), extents.rank() + 1));
  };
  return {tensor.data(), tensor.dtype(), inserted(tensor.shape(), 1), inserted(tensor.strides(), 0),
          tensor.device()};
}

}  // namespace solkern
