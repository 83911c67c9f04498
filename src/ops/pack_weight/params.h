#pragma once

#include "core/call.h"
#include "core/packed_weight.h"

namespace solkern {

template <Isa kIsa>
Buffer pack_weight_cpu(int threads, const Tensor& weight, Precision precision);
std::shared_ptr<std::byte> pack_weight_cuda(const Call& call, const Tensor& weight);

}  // namespace solkern
