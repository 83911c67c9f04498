#include "io/host_tensor.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace solkern::eval {
namespace {

// Rounds to the nearest. e4m3 has no infinity, so a value that is too large becomes NaN.
uint8_t float8_bits(double value) {
  const double magnitude = std::abs(value);
  if (!(magnitude <= 464)) return UINT8_MAX;
  const int exponent = std::max(std::ilogb(magnitude), -6);
  const auto eighths = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 3 - exponent)));
  return static_cast<uint8_t>((std::signbit(value) ? 128 : 0) + 8 * (exponent + 6) + eighths);
}

}  // namespace

void write_element(void* address, DType dtype, double value) {
  const auto write = [&](auto element) { std::memcpy(address, &element, sizeof(element)); };
  switch (dtype) {
    case DType::float32: return write(static_cast<float>(value));
    case DType::float16: return write(hwy::F16FromF32(static_cast<float>(value)));
    case DType::bfloat16: return write(hwy::BF16FromF32(static_cast<float>(value)));
    case DType::int32: return write(static_cast<int32_t>(value));
    case DType::int64: return write(static_cast<int64_t>(value));
    case DType::float8_e4m3fn: return write(float8_bits(value));
    case DType::boolean: return write(value != 0);
  }
}

Views views_of(const Tensors& tensors) {
  Views views;
  for (const auto& [name, tensor] : tensors) views.emplace(name, tensor.view());
  return views;
}

HostTensor::HostTensor(DType dtype, const Extents& shape)
    : dtype_(dtype),
      shape_(shape),
      elements_(Tensor(nullptr, dtype, shape).elements()),
      memory_(bytes() + kLargestOffset) {}

void HostTensor::set(int64_t index, double value) const {
  write_element(data() + index * size_of(dtype_), dtype_, value);
}

void HostTensor::poison() const { std::memset(data(), 0xFF, bytes()); }

void HostTensor::keep_only(std::vector<int64_t> entries) {
  is_sparse_ = true;
  kept_ = std::move(entries);
  std::sort(kept_.begin(), kept_.end());
}

void HostTensor::move_to(int64_t offset) {
  std::byte* from = data();
  offset_ = offset;
  std::byte* to = data();
  if (!is_sparse_) {
    std::memmove(to, from, bytes());
    return;
  }
  const int64_t size = bytes() / shape_[0];
  const auto move = [&](int64_t entry) {
    std::memmove(to + entry * size, from + entry * size, size);
  };
  if (to < from) {
    std::for_each(kept_.begin(), kept_.end(), move);
  } else {
    std::for_each(kept_.rbegin(), kept_.rend(), move);
  }
}

}  // namespace solkern::eval
