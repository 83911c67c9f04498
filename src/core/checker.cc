#include "core/checker.h"

#include <algorithm>
#include <cstdlib>

#include "core/views.h"

namespace solkern {
namespace {

// True unless each axis steps past all that the axes with smaller strides can reach. Only layouts
// that interleave two axes are refused without really overlapping.
bool may_overlap_itself(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] < 2) continue;
    const int64_t stride = std::abs(tensor.strides()[axis]);
    int64_t reach = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      const int64_t other_stride = std::abs(tensor.strides()[other]);
      if (other != axis && other_stride <= stride) {
        reach += other_stride * (tensor.shape()[other] - 1);
      }
    }
    if (stride <= reach) return true;
  }
  return false;
}

[[gnu::cold]] std::string pattern_text(const Extents& shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == kAny ? "any" : std::to_string(size));
  }
  return "[" + text + "]";
}

}  // namespace

std::string DTypes::text() const {
  std::string text;
  for (const DType dtype : kAllDTypes) {
    if (contains(dtype)) text += format_text("{}{}", text.empty() ? "" : " or ", to_string(dtype));
  }
  return text;
}

void Checker::input(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
                    const Extents& expected) const {
  if (!tensor) fail("{} must be given", name.text());
  if (tensor.device() != context_.device()) {
    fail("{} must be on {}, got {}", name.text(), to_string(context_.device()),
         to_string(tensor.device()));
  }
  dtype(name, tensor.dtype(), dtypes);
  shape(name, tensor.shape(), expected);
  if (tensor.elements() == 0) return;
  if (tensor.data() == nullptr) fail("{} must point to memory, got a null pointer", name.text());
  const auto alignment = static_cast<uintptr_t>(size_of(tensor.dtype()));
  if (reinterpret_cast<uintptr_t>(tensor.data()) % alignment != 0) {
    fail("{} must be aligned to its {}-byte elements, got {}", name.text(), alignment,
         tensor.data());
  }
}

void Checker::output(const ArgumentName& name, const Tensor& tensor, DTypes dtypes,
                     const Extents& expected) const {
  input(name, tensor, dtypes, expected);
  if (tensor.elements() > 0 && may_overlap_itself(tensor)) {
    fail("{} must have strides that keep its elements apart, got {} for shape {}", name.text(),
         to_string(tensor.strides()), to_string(tensor.shape()));
  }
}

void Checker::dtype(const ArgumentName& name, DType actual, DTypes expected) const {
  if (!expected.contains(actual)) {
    fail("{} must have dtype {}, got {}", name.text(), expected.text(), to_string(actual));
  }
}

void Checker::shape(const ArgumentName& name, const Extents& actual,
                    const Extents& expected) const {
  const auto matches = [](int64_t size, int64_t wanted) {
    return wanted == kAny || size == wanted;
  };
  if (!std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), matches)) {
    fail("{} must have shape {}, got {}", name.text(), pattern_text(expected), to_string(actual));
  }
}

void Checker::range(const ArgumentName& name, int64_t value, int64_t low, int64_t high) const {
  if (value < low || value > high) {
    fail("{} must be from {} to {}, got {}", name.text(), low, high, value);
  }
}

void Checker::multiple(const char* name, int64_t value, const char* divisor_name,
                       int64_t divisor) const {
  if (divisor < 1 || value < 1 || value % divisor != 0) {
    fail("{} must be a positive multiple of {} ({}), got {}", name, divisor_name, divisor, value);
  }
}

void Checker::never_falls(const char* name, const Tensor& indices) const {
  for (int64_t i = 1; i < indices.elements(); ++i) {
    if (index_at(indices, i) < index_at(indices, i - 1)) {
      fail("{} must never fall, got {} then {} at [{}]", name, index_at(indices, i - 1),
           index_at(indices, i), i);
    }
  }
}

Extents any_shape_like(const Tensor& tensor) {
  Extents shape = tensor.rank() > 0 ? tensor.shape() : Extents{kAny};
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = kAny;
  return shape;
}

}  // namespace solkern
