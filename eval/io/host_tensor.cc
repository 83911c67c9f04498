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

std::vector<int64_t> HostTensor::starts_of_runs(int64_t& period) const {
  const int64_t entry_bytes = is_sparse_ ? bytes() / shape_[0] : bytes();
  if (period == 0) period = entry_bytes;
  std::vector<int64_t> starts;
  for (const int64_t entry : is_sparse_ ? kept_ : std::vector<int64_t>{0}) {
    for (int64_t start = 0; start < entry_bytes; start += period)
      starts.push_back(entry * entry_bytes + start);
  }
  return starts;
}

void HostTensor::move_to(int64_t offset, Rotation rotation) {
  const std::byte* from = data();
  offset_ = offset;
  std::byte* to = data();
  std::vector<int64_t> starts = starts_of_runs(rotation.period);
  if (to > from) std::reverse(starts.begin(), starts.end());
  const int64_t rest = rotation.period - rotation.bytes;
  std::vector<std::byte> head(rotation.bytes);
  for (const int64_t start : starts) {
    std::copy_n(from + start, rotation.bytes, head.begin());
    std::memmove(to + start, from + start + rotation.bytes, rest);
    std::copy(head.begin(), head.end(), to + start + rest);
  }
}

size_t HostTensor::hash() const {
  int64_t period = 0;
  size_t hash = 0;
  for (const int64_t start : starts_of_runs(period)) {
    const std::string_view run(reinterpret_cast<const char*>(data() + start), period);
    hash = 31 * hash + std::hash<std::string_view>{}(run);
  }
  return hash;
}

}  // namespace solkern::eval
