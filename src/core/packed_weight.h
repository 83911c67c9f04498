#pragma once

#include <optional>

#include "core/buffer.h"
#include "solkern/linear.h"

namespace solkern {

// The type of the operands in a product. Sums are float32 in every case.
enum class Arithmetic { float32, bfloat16, int16 };

struct PackedWeight::State {
  Device device{};
  std::string instruction_set{};
  DType dtype{};
  Extents shape{};
  Precision precision{};
  Buffer memory{};
  std::shared_ptr<std::byte> device_memory{};
};

inline const PackedWeight::State* packed_state(const Linear& linear) {
  const auto* packed = std::get_if<PackedWeight>(&linear.weight);
  return packed != nullptr ? packed->state() : nullptr;
}

inline const Extents& weight_shape(const Linear& linear) {
  const PackedWeight::State* packed = packed_state(linear);
  return packed != nullptr ? packed->shape : std::get<Tensor>(linear.weight).shape();
}

inline int64_t output_width(const Linear& linear) { return weight_shape(linear)[0]; }
inline int64_t input_width(const Linear& linear) { return weight_shape(linear)[1]; }

}  // namespace solkern
