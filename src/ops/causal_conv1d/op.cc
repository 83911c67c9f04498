#include "ops/causal_conv1d/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "causal_conv1d";

CausalConv1dParams checked(const Checker& check, const CausalConv1dArgs& args) {
  check.input("x", args.x, kFloats, {kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  check.input("weight", args.weight, kFloats, {x[1], kAny});
  check.optional_input("bias", args.bias, kFloats, {x[1]});
  check.output("output", args.output, kFloats, x);
  const int64_t width = args.weight.shape()[1];
  check.range("the width of weight", width, 1, kMaxConvWidth);

  const Sequences sequences = Sequences::checked(check, "x", x[0], x[2], args.cu_seqlens);
  const StatePool pool = StatePool::checked(check, sequences.count, args.state_indices, args.pool,
                                            args.initial_state, args.final_state);
  check.optional_input("initial_state", args.initial_state, kFloats, {pool.slots, x[1], kAny});
  check.optional_output(
      "final_state", args.final_state, kFloats,
      args.initial_state ? args.initial_state.shape() : Extents{pool.slots, x[1], kAny});
  const Tensor& state = args.initial_state ? args.initial_state : args.final_state;
  const int64_t state_size = state ? last_size(state) : width - 1;
  check.range("the inputs in a channel's state", state_size, width - 1, kMaxConvState);
  return {args, sequences, pool, x[1], width, state_size};
}

size_t execute(const Call& call, const CausalConv1dArgs& args) {
  const Checker check(kOp, call.context());
  const CausalConv1dParams params = checked(check, args);
  const bool writes_nothing = args.output.elements() == 0 && args.final_state.elements() == 0;
  if (call.is_on_cuda()) return writes_nothing ? 0 : run_on_cuda(call, params);
  if (call.runs()) params.sequences.check_boundaries(check, "x");
  const size_t for_check = params.pool.check_indices(call, check, params.sequences);
  if (call.runs() && !writes_nothing)
    dispatch(call.isa(), [&]<Isa kIsa>() { causal_conv1d_cpu<kIsa>(call.threads(), params); });
  return for_check;
}

}  // namespace

void causal_conv1d(Context& context, const CausalConv1dArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t causal_conv1d_workspace_size(const Context& context, const CausalConv1dArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
