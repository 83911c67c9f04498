#include "core/context_state.h"
#include "core/linear_checks.h"
#include "ops/pack_weight/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {

PackedWeight pack_weight(Context& context, const Tensor& weight,
                         std::optional<Precision> precision) {
  const Call call = Call::to_run("pack_weight", context, {});
  const Checker check(call.op(), context);
  check.input("weight", weight, kFloats, {kAny, kAny});
  check_weight_sizes(check, "weight", weight.shape());
  auto state = std::make_shared<PackedWeight::State>(
      PackedWeight::State{.device = context.device(),
                          .instruction_set = std::string(context.instruction_set()),
                          .dtype = weight.dtype(),
                          .shape = weight.shape(),
                          .precision = checked_precision(check, weight.dtype(), precision)});
  if (call.is_on_cuda()) {
    run_on_cuda(call, PackWeightParams{weight, state->device_memory});
  } else {
    state->memory = dispatch(call.isa(), [&]<Isa kIsa>() {
      return pack_weight_cpu<kIsa>(call.threads(), weight, state->precision);
    });
  }
  return PackedWeight(std::move(state));
}

}  // namespace solkern
