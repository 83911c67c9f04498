// The gated product, and then the product with `down`, which is converted during the first. The
// gate's and the up's own outputs are never stored. A call whose float32 tensors were converted
// ends with its guard.
#include "cuda/gemm/linear.h"
#include "cuda/runtime/staging.h"
#include "ops/gated_mlp/cuda/guard.h"
#include "ops/gated_mlp/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const GatedMlpParams& params) {
  if (params.tokens == 0) return;
  const GatedMlpArgs& args = params.args;
  const DType dtype = args.x.dtype();
  Conversion conversion(
      plan, dtype, 0,
      choose_float32_operands(plan, dtype, params.tokens, {&args.gate, &args.up, &args.down}));
  const Weights gate = conversion.add(args.gate);
  const Weights up = conversion.add(args.up);
  const Tensor matrix = staged_matrix(plan, args.x);
  const Activations x = conversion.add(matrix, 1);
  conversion.end_batch();
  const Weights down = conversion.add(args.down);

  const LinearLayers linear(plan, conversion);
  conversion.start_batch();
  const Activations hidden = linear.gate(x, gate, up, args.activation);
  conversion.start_batch();
  const StagedOutput output = StagedOutput::matrix(plan, args.output);
  const SplitSums unjoined = linear.add(hidden, down, {}, output.view());
  if (conversion.is_scaled()) {
    const FeedForwardGuard guard{
        .unjoined = unjoined,
        .gate = gate,
        .up = up,
        .down = down,
        .activation = args.activation,
        .input_norms = x.norms.largest,
        .x = matrix,
        .residual = {},
        .output = output.view(),
        .rows = static_cast<int>(x.count),
        .rows_in_block = rows_in_guard_block(x.count, unjoined, plan.device().multiprocessors)};
    plan.launch(mlp_guard_kernel(), guard.blocks(), guard);
  } else {
    linear.join(unjoined);
  }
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
