#include "solkern/tensor.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace solkern {
namespace {

// Leaves the kernels room to scale any size or offset to bytes, padding included, in 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 48;

int64_t count_elements(const Extents& shape) {
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail_argument("tensor: shape {} has a negative size", to_string(shape));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(size, 1), &nonzero) ||
        nonzero > kMaxElements) {
      fail_argument("tensor: shape {} has more than 2^48 elements", to_string(shape));
    }
  }
  return empty ? 0 : nonzero;
}

Extents contiguous_strides(const Extents& shape) {
  count_elements(shape);
  Extents strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

void check_axis(const Tensor& tensor, int axis) {
  if (axis < 0 || axis >= tensor.rank()) {
    fail_argument("tensor: shape {} has no axis {}", to_string(tensor.shape()), axis);
  }
}

}  // namespace

Extents::Extents(std::span<const int64_t> values) : rank_(static_cast<int>(values.size())) {
  if (values.size() > values_.size()) {
    fail_argument("tensor: at most {} axes are supported, got {}", kMaxRank, values.size());
  }
  std::copy(values.begin(), values.end(), values_.begin());
}

Tensor::Tensor(const void* data, DType dtype, const Extents& shape, Device device)
    : Tensor(data, dtype, shape, contiguous_strides(shape), device) {}

Tensor::Tensor(const void* data, DType dtype, const Extents& shape, const Extents& strides,
               Device device)
    : data_(data),
      shape_(shape),
      strides_(strides),
      elements_(count_elements(shape)),
      device_(device),
      dtype_(dtype),
      present_(true) {
  if (strides.rank() != shape.rank()) {
    fail_argument("tensor: shape {} needs {} strides, got {}", to_string(shape), shape.rank(),
                  to_string(strides));
  }
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t limit = kMaxElements / std::max<int64_t>(shape[axis] - 1, 1);
    if (strides[axis] > limit || strides[axis] < -limit) {
      fail_argument("tensor: strides {} reach past 2^48 elements", to_string(strides));
    }
  }
}

Tensor Tensor::transposed(int axis, int other_axis) const {
  check_axis(*this, axis);
  check_axis(*this, other_axis);
  Tensor view = *this;
  std::swap(view.shape_[axis], view.shape_[other_axis]);
  std::swap(view.strides_[axis], view.strides_[other_axis]);
  return view;
}

Tensor Tensor::sliced(int axis, int64_t begin, int64_t end) const {
  check_axis(*this, axis);
  if (begin < 0 || begin > end || end > shape_[axis]) {
    fail_argument("tensor: axis {} of shape {} has no slice {}:{}", axis, to_string(shape_), begin,
                  end);
  }
  Tensor view = *this;
  view.shape_[axis] = end - begin;
  view.elements_ = count_elements(view.shape_);
  if (view.elements_ > 0 && data_ != nullptr) {
    view.data_ = static_cast<const std::byte*>(data_) + begin * strides_[axis] * size_of(dtype_);
  }
  return view;
}

}  // namespace solkern
