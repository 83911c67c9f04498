#pragma once

#include "core/packed_weight.h"

namespace solkern {

template <Isa kIsa>
Buffer pack_weight_cpu(int threads, const Tensor& weight, Precision precision);

}  // namespace solkern
