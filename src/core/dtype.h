// What the project knows about each dtype. To add one, extend DType: the compiler then warns at
// every switch that lacks it, and fails at each static_assert on kDTypeCount.
#pragma once

#include <array>
#include <string_view>

#include "solkern/tensor.h"

namespace solkern {

struct DTypeTraits {
  std::string_view name;  // As torch has it.
  std::string_view safetensors_name;
  std::string_view record_name;  // In KernelIndex's records.
};

// The names are empty for a value that is no DType.
constexpr DTypeTraits traits_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return {"float32", "F32", "fp32"};
    case DType::float16: return {"float16", "F16", "fp16"};
    case DType::bfloat16: return {"bfloat16", "BF16", "bf16"};
    case DType::int32: return {"int32", "I32", "int32"};
    case DType::int64: return {"int64", "I64", "int64"};
    case DType::float8_e4m3fn: return {"float8_e4m3fn", "F8_E4M3", "fp8_e4m3"};
    case DType::boolean: return {"bool", "BOOL", "bool"};
  }
  return {};
}

inline constexpr size_t kDTypeCount = [] {
  size_t count = 0;
  while (!traits_of(static_cast<DType>(count)).name.empty()) ++count;
  return count;
}();

inline constexpr std::array<DType, kDTypeCount> kAllDTypes = [] {
  std::array<DType, kDTypeCount> all{};
  for (size_t i = 0; i < kDTypeCount; ++i) all[i] = static_cast<DType>(i);
  return all;
}();

}  // namespace solkern
