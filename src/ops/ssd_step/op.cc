#include "core/planning.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_step/params.h"

namespace solkern {
namespace {

SsdStepParams checked(const Checker& check, const SsdStepArgs& args) {
  const bool has_tokens = args.x.rank() == 4;
  check.input("x", args.x, kFloats,
              has_tokens ? any_shape_like(args.x) : Extents{kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  check.input("b", args.b, kFloats,
              has_tokens ? Extents{x[0], x[1], kAny, kAny} : Extents{x[0], kAny, kAny});
  const int head_axis = has_tokens ? 2 : 1;
  const int64_t heads = x[head_axis];
  const int64_t head_size = last_size(args.x);
  const int64_t groups = args.b.shape()[head_axis];
  const int64_t state_size = last_size(args.b);
  check.input("c", args.c, kFloats, args.b.shape());
  check.input("dt", args.dt, kFloats, x);
  check.input("a", args.a, kFloats, {heads, head_size, state_size});
  check.optional_input("d", args.d, kFloats, {heads, head_size});
  check.optional_input("z", args.z, kFloats, x);
  check.optional_input("dt_bias", args.dt_bias, kFloats, {heads, head_size});
  check.output("state", args.state, kFloats,
               {args.state_indices ? kAny : x[0], heads, head_size, state_size});
  check.output("output", args.output, kFloats, x);
  check.range("the head size of x", head_size, 1, kMaxStepSize);
  check.range("the state size of b", state_size, 1, kMaxStepSize);
  check.multiple("the heads of x", heads, "the groups of b", groups);
  if (has_tokens) check.range("the tokens of x", x[1], 1, INT32_MAX);
  if (args.pool.checkpoint_indices) check.fail("checkpoint_indices must be absent: use ssd_scan");

  const auto by_token = [&](const Tensor& tensor) {
    return has_tokens ? tensor : with_axis(tensor, 1);
  };
  return {.args = args,
          .x = by_token(args.x),
          .dt = by_token(args.dt),
          .b = by_token(args.b),
          .c = by_token(args.c),
          .z = by_token(args.z),
          .output = by_token(args.output),
          .pool = StatePool::checked(check, x[0], args.state_indices, args.pool, args.state,
                                     args.state),
          .batch = x[0],
          .tokens = has_tokens ? x[1] : 1,
          .heads = heads,
          .head_size = head_size,
          .groups = groups,
          .state_size = state_size};
}

}  // namespace

void plan_ssd_step(const Context& context, const SsdStepArgs& args) {
  const Call call = Call::to_measure("ssd_step", context);
  const SsdStepParams params = checked(Checker(call.op(), context), args);
  if (call.is_on_cuda()) run_on_cuda(call, params);
}

void ssd_step(Context& context, const SsdStepArgs& args) {
  const Call call = Call::to_run("ssd_step", context, {});
  const Checker check(call.op(), context);
  const SsdStepParams params = checked(check, args);
  if (args.output.elements() == 0) return;
  if (call.is_on_cuda()) return static_cast<void>(run_on_cuda(call, params));
  params.pool.check_indices(call, check, {{}, params.batch, params.tokens});
  dispatch(call.isa(), [&]<Isa kIsa>() { ssd_step_cpu<kIsa>(call.threads(), params); });
}

}  // namespace solkern
