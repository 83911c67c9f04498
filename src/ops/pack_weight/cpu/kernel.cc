#include "cpu/arithmetic.h"
#include "cpu/weight_panels.h"
#include "ops/pack_weight/params.h"

namespace solkern {

template <>
Buffer pack_weight_cpu<Isa::SOLKERN_ISA>(int threads, const Tensor& weight, Precision precision) {
  using namespace cpu::HWY_NAMESPACE;
  const Arithmetic arithmetic = cpu::packed_arithmetic(kIsa, weight.dtype(), precision);
  Buffer memory(static_cast<size_t>(WeightPanels::packed_size(weight, arithmetic)));
  WeightPanels::pack_all(weight, arithmetic, threads, memory.data());
  return memory;
}

}  // namespace solkern
