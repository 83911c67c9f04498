#include "core/fail.h"
#include "cuda/gemm/conversion.h"
#include "cuda/runtime/gpu.h"
#include "ops/pack_weight/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {

template <>
size_t run_on_cuda(const Call& call, const PackWeightParams& params) {
  using namespace cuda;
  const Tensor& weight = params.weight;
  if (is_being_captured(*call.context().state().gpu)) {
    fail_argument(
        "pack_weight: a weight cannot be packed during a graph capture, as it would stay "
        "unwritten until a replay; call once before the capture");
  }
  Arena measured(nullptr, LaunchPlan::kAlignment);
  static_cast<void>(PackedLayout(measured, weight.dtype(), weight.shape()));
  params.device_memory = allocate(call.context().state().gpu->device, measured.used());
  Arena arena(params.device_memory.get(), LaunchPlan::kAlignment);
  const PackedLayout layout(arena, weight.dtype(), weight.shape());
  const CallShape call_shape{
      .dtype = weight.dtype(),
      .sizes = {{{"outputs", weight.shape()[0]}, {"inputs", weight.shape()[1]}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) {
    Conversion conversion(plan, weight.dtype(), 0);
    conversion.pack(weight, layout);
    conversion.start_batch();
  });
}

}  // namespace solkern
