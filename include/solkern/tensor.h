#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "solkern/export.h"

namespace solkern {

// A boolean is one byte, which is 0 for false.
enum class DType { float32, float16, bfloat16, int32, int64, float8_e4m3fn, boolean };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::float16:
    case DType::bfloat16: return 2;
    case DType::int64: return 8;
    case DType::float8_e4m3fn:
    case DType::boolean: return 1;
    case DType::float32:
    case DType::int32: break;
  }
  return 4;
}

enum class DeviceKind { cpu, cuda };

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

// A shape or its strides: up to kMaxRank numbers, held by value.
class SOLKERN_API Extents {
 public:
  static constexpr int kMaxRank = 6;

  Extents() = default;
  Extents(std::initializer_list<int64_t> values)
      : Extents(std::span(values.begin(), values.size())) {}
  explicit Extents(std::span<const int64_t> values);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return values_[static_cast<size_t>(axis)]; }
  int64_t& operator[](int axis) { return values_[static_cast<size_t>(axis)]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  bool operator==(const Extents&) const = default;

 private:
  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

// A read-only view of memory that the caller owns. Strides count elements, and may be zero or
// negative. A default-constructed tensor is absent: that is how an optional argument is left out.
class SOLKERN_API Tensor {
 public:
  Tensor() = default;
  // Contiguous, with the last axis fastest.
  Tensor(const void* data, DType dtype, const Extents& shape, Device device = {});
  Tensor(const void* data, DType dtype, const Extents& shape, const Extents& strides,
         Device device = {});

  explicit operator bool() const { return present_; }
  const void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int rank() const { return shape_.rank(); }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  int64_t elements() const { return elements_; }

  // Views of the same memory.
  Tensor transposed(int axis, int other_axis) const;
  Tensor sliced(int axis, int64_t begin, int64_t end) const;

 private:
  const void* data_ = nullptr;
  Extents shape_;
  Extents strides_;
  int64_t elements_ = 0;
  Device device_;
  DType dtype_ = DType::float32;
  bool present_ = false;
};

// A view that an op may write. Its elements must not overlap each other, nor, unless the op says
// otherwise, any other argument's.
class MutableTensor : public Tensor {
 public:
  MutableTensor() = default;
  MutableTensor(void* data, DType dtype, const Extents& shape, Device device = {})
      : Tensor(data, dtype, shape, device) {}
  MutableTensor(void* data, DType dtype, const Extents& shape, const Extents& strides,
                Device device = {})
      : Tensor(data, dtype, shape, strides, device) {}

  void* data() const { return const_cast<void*>(Tensor::data()); }

  MutableTensor transposed(int axis, int other_axis) const {
    return MutableTensor(Tensor::transposed(axis, other_axis));
  }
  MutableTensor sliced(int axis, int64_t begin, int64_t end) const {
    return MutableTensor(Tensor::sliced(axis, begin, end));
  }

 private:
  explicit MutableTensor(const Tensor& writable) : Tensor(writable) {}
};

}  // namespace solkern
