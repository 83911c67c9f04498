#include "core/context_state.h"
#include "core/linear_checks.h"
#include "ops/pack_weight/params.h"

namespace solkern {

PackedWeight pack_weight(Context& context, const Tensor& weight,
                         std::optional<Precision> precision) {
  const Checker check("pack_weight", context);
  check.input("weight", weight, kFloats, {kAny, kAny});
  check_weight_sizes(check, "weight", weight.shape());
  auto state = std::make_shared<PackedWeight::State>(
      PackedWeight::State{.isa = context.state().isa,
                          .dtype = weight.dtype(),
                          .shape = weight.shape(),
                          .precision = effective_precision(weight.dtype(), precision)});
  state->memory = dispatch(state->isa, [&]<Isa kIsa>() {
    return pack_weight_cpu<kIsa>(context.threads(), weight, state->precision);
  });
  return PackedWeight(std::move(state));
}

}  // namespace solkern
