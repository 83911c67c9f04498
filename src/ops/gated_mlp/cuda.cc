// The gated product, and then the product with `down`, which is converted during the first. The
// gate's and the up's own outputs are never stored.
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
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Activations x = conversion.add(args.x, 1);
  conversion.end_batch();
  const Weights down = conversion.add(args.down);

  const LinearLayers linear(pass, conversion);
  conversion.start_batch();
  const Activations hidden = linear.gate(x, gate, up, args.activation);
  conversion.start_batch();
  const StagedOutput output = StagedOutput::matrix(pass, args.output);
  linear.add(hidden, down, {}, output.view());
  output.finish(pass);
}

}  // namespace

size_t gated_mlp_cuda(const Call& call, const GatedMlpParams& params) {
  return Pass::run(call, [&](Pass& pass) { launch(pass, params); });
}

}  // namespace solkern
