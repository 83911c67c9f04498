// One product. A call whose float32 tensors were converted ends with its guard.
#include "cuda/gemm/linear.h"
#include "cuda/runtime/staging.h"
#include "ops/linear/cuda/guard.h"
#include "ops/linear/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

void launch(LaunchPlan& plan, const LinearParams& params) {
  const LinearArgs& args = params.args;
  const DType dtype = args.x.dtype();
  Conversion conversion(plan, dtype, 0,
                        choose_float32_operands(plan, dtype, params.tokens, {&args.layer}));
  const Weights weights = conversion.add(args.layer);
  const Tensor matrix = staged_matrix(plan, args.x);
  const Activations x = conversion.add(matrix, 1);

  const LinearLayers layers(plan, conversion);
  conversion.start_batch();
  const StagedOutput output = StagedOutput::matrix(plan, args.output);
  const SplitSums unjoined = layers.add(x, weights, {}, output.view());
  if (conversion.is_scaled()) {
    const FeedForwardGuard guard{
        .unjoined = unjoined,
        .gate = {},
        .up = {},
        .down = weights,
        .activation = {},
        .input_norms = x.norms.largest,
        .x = matrix,
        .residual = {},
        .output = output.view(),
        .rows = static_cast<int>(x.count),
        .rows_in_block = rows_in_guard_block(x.count, unjoined, plan.device().multiprocessors)};
    plan.launch(linear_guard_kernel(), guard.blocks(), guard);
  } else {
    layers.join(unjoined);
  }
  output.finish(plan);
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const LinearParams& params) {
  const CallShape call_shape{
      .dtype = params.args.x.dtype(),
      .sizes = {
          {{"tokens", params.tokens}, {"inputs", params.inputs}, {"outputs", params.outputs}}}};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
