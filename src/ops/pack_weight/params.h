#pragma once

#include "core/call.h"
#include "core/packed_weight.h"

namespace solkern {

struct PackWeightParams {
  const Tensor& weight;
  std::shared_ptr<std::byte>& device_memory;  // Set to the packed weight.
};

template <Isa kIsa>
Buffer pack_weight_cpu(int threads, const Tensor& weight, Precision precision);

}  // namespace solkern
