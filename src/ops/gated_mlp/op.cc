#include "core/linear_checks.h"
#include "core/views.h"
#include "ops/gated_mlp/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "gated_mlp";

GatedMlpParams checked(const Call& call, const GatedMlpArgs& args) {
  const Checker check(kOp, call.context());
  check.input("x", args.x, kFloats, any_shape_like(args.x));
  check_count(check, "the rows of x", row_count(args.x));
  const int64_t width = last_size(args.x);
  const LinearChecker linear(check, args.x.dtype(), args.precision);
  const int64_t hidden = linear.layer("gate", args.gate, kAny, width);
  linear.layer("up", args.up, hidden, width);
  Extents output = args.x.shape();
  output[output.rank() - 1] = linear.layer("down", args.down, kAny, hidden);
  check.output("output", args.output, args.x.dtype(), output);
  return {args, row_count(args.x), width, hidden};
}

size_t execute(const Call& call, const GatedMlpArgs& args) {
  const GatedMlpParams params = checked(call, args);
  if (args.output.elements() == 0) return 0;
  if (call.is_on_cuda()) return run_on_cuda(call, params);
  return dispatch(call.isa(), [&]<Isa kIsa>() { return gated_mlp_cpu<kIsa>(call, params); });
}

}  // namespace

void gated_mlp(Context& context, const GatedMlpArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t gated_mlp_workspace_size(const Context& context, const GatedMlpArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
