// The gated product, and then the product with `down`, which is converted during the first. The
// gate's and the up's own outputs are never stored.
#include "cuda/gemm/linear.h"
#include "cuda/runtime/staging.h"
#include "ops/gated_mlp/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const GatedMlpParams& params) {
  if (params.tokens == 0) return;
  const GatedMlpArgs& args = params.args;
  Conversion conversion(plan, args.x.dtype(), params.tokens);
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Activations x = conversion.add(args.x, 1);
  conversion.end_batch();
  const Weights down = conversion.add(args.down);

  const LinearLayers linear(plan, conversion);
  conversion.start_batch();
  const Activations hidden = linear.gate(x, gate, up, args.activation);
  conversion.start_batch();
  const StagedOutput output = StagedOutput::matrix(plan, args.output);
  linear.add(hidden, down, {}, output.view());
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const GatedMlpParams& params) {
  const CallShape call_shape{
      .dtype = params.args.x.dtype(),
      .sizes = {{{"tokens", params.tokens}, {"width", params.width}, {"hidden", params.hidden}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
