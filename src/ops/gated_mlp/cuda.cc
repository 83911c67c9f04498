// Three launches: the conversion, the gated product, and the product with `down`. The gate's and
// the up's own outputs are never stored.
#include "cuda/linear.h"
#include "cuda/staging.h"
#include "ops/gated_mlp/params.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(Pass& pass, const GatedMlpParams& params) {
  if (params.tokens == 0) return;
  const GatedMlpArgs& args = params.args;
  Conversion conversion(pass, args.x.dtype(), params.tokens);
  // What is needed first is converted last, so that it is still in L2.
  const Weights down = conversion.add(args.down);
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Activations x = conversion.add(args.x, 1);
  conversion.finish();

  const LinearLayers linear(pass, conversion);
  const StagedOutput output = StagedOutput::matrix(pass, args.output);
  linear.add(linear.gate(x, gate, up, args.activation), down, {}, output.view());
  output.finish(pass);
}

}  // namespace

size_t gated_mlp_cuda(const Call& call, const GatedMlpParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
