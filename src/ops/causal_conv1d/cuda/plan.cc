#include "cuda/runtime/packed_tail.h"
#include "ops/causal_conv1d/cuda/kernel.h"
#include "ops/causal_conv1d/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

using namespace cuda;

static_assert(kMaxConvWidth <= ConvParams::kTaps && kMaxConvState <= ConvParams::kMostState);

void launch(LaunchPlan& plan, const CausalConv1dParams& params) {
  constexpr int64_t kBlocksOnMultiprocessor = 16;
  const CausalConv1dArgs& args = params.args;
  const Sequences& sequences = params.sequences;
  const int64_t groups = ceil_div(params.channels, ConvParams::kChannels);
  // One packed sequence may have nearly all the tokens.
  const int64_t rows = std::max<int64_t>(args.x.shape()[0] * groups, 1);
  const int64_t wanted = ceil_div(kBlocksOnMultiprocessor * plan.device().multiprocessors, rows);
  const int64_t longest =
      params.pool.speculates() ? 1 : sequences.tokens - (args.cu_seqlens ? sequences.count - 1 : 0);
  const int64_t splits = std::clamp<int64_t>(longest / ConvParams::kTokens, 1, wanted);
  plan.launch(causal_conv1d_kernel(), sequences.count * groups * splits,
              {.x = args.x,
               .output = args.output,
               .weight = args.weight,
               .bias = args.bias,
               .cu_seqlens = args.cu_seqlens,
               .initial_state = args.initial_state,
               .final_state = args.final_state,
               .pool = PoolViews(params.pool),
               .tokens = sequences.tokens,
               .channels = params.channels,
               .groups = Divisor(groups),
               .splits = Divisor(splits),
               .width = static_cast<int>(params.width),
               .state_size = static_cast<int>(params.state_size),
               .silu = args.silu});
  finish_packed_output(plan, args.cu_seqlens, with_axis(args.output.transposed(1, 2), 2));
}

}  // namespace

template <>
size_t run_on_cuda(const Call& call, const CausalConv1dParams& params) {
  const CallShape call_shape{.dtype = params.args.x.dtype(),
                             .sizes = {{{"sequences", params.sequences.count},
                                        {"tokens", params.sequences.tokens},
                                        {"channels", params.channels}}},
                             .is_batch_invariant = true};
  return LaunchPlan::run(call, call_shape, [&](LaunchPlan& plan) { launch(plan, params); });
}

}  // namespace solkern
