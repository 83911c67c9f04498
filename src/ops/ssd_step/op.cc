#include "core/planning.h"
#include "core/sequence_checks.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_step/params.h"

namespace solkern {
namespace {

SsdStepParams checked(const Checker& check, const SsdStepArgs& args) {
  check.input("x", args.x, kFloats, {kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  check.input("b", args.b, kFloats, {x[0], kAny, kAny});
  const Extents& b = args.b.shape();
  check.input("c", args.c, kFloats, b);
  check.input("dt", args.dt, kFloats, x);
  check.input("a", args.a, kFloats, {x[1], x[2], b[2]});
  check.optional_input("d", args.d, kFloats, {x[1], x[2]});
  check.optional_input("z", args.z, kFloats, x);
  check.optional_input("dt_bias", args.dt_bias, kFloats, {x[1], x[2]});
  check.optional_input("state_indices", args.state_indices, kIndices, {x[0]});
  check.output("state", args.state, kFloats, {args.state_indices ? kAny : x[0], x[1], x[2], b[2]});
  check.output("output", args.output, kFloats, x);
  check.range("the head size of x", x[2], 1, kMaxStepSize);
  check.range("the state size of b", b[2], 1, kMaxStepSize);
  check.multiple("the heads of x", x[1], "the groups of b", b[1]);
  return {args, x[0], x[1], x[2], b[1], b[2]};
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
  if (args.state_indices) check_slots(call, check, args.state_indices, args.state.shape()[0], true);
  dispatch(call.isa(), [&]<Isa kIsa>() { ssd_step_cpu<kIsa>(call.threads(), params); });
}

}  // namespace solkern
