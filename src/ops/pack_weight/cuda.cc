#include "cuda/conversion.h"
#include "ops/pack_weight/params.h"

namespace solkern {

std::shared_ptr<std::byte> pack_weight_cuda(const Call& call, const Tensor& weight) {
  using namespace cuda;
  Arena measured(nullptr, Pass::kAlignment);
  static_cast<void>(PackedLayout(measured, weight.dtype(), weight.shape()));
  DeviceMemory memory = allocate(call.context().state().gpu->card, measured.used());
  Arena arena(memory.get(), Pass::kAlignment);
  const PackedLayout layout(arena, weight.dtype(), weight.shape());
  Pass::run(call, [&](Pass& pass) {
    Conversion conversion(pass, weight.dtype(), 0);
    conversion.pack(weight, layout);
    conversion.start_batch();
  });
  return memory;
}

}  // namespace solkern
