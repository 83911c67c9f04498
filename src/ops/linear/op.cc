#include "core/linear_checks.h"
#include "core/views.h"
#include "ops/linear/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "linear";

LinearParams checked(const Call& call, const LinearArgs& args) {
  const Checker check(kOp, call.context());
  check.input("x", args.x, kFloats, any_shape_like(args.x));
  check_count(check, "the rows of x", row_count(args.x));
  const auto* weight = std::get_if<Tensor>(&args.layer.weight);
  const bool widens = !check.is_on_cuda() && args.x.dtype() == DType::float32 &&
                      weight != nullptr && kHalves.contains(weight->dtype());
  const LinearChecker layers(check, widens ? weight->dtype() : args.x.dtype(), args.precision);
  const int64_t outputs = layers.layer("layer", args.layer, kAny, last_size(args.x));
  Extents output = args.x.shape();
  output[output.rank() - 1] = outputs;
  check.output("output", args.output, args.x.dtype(), output);
  return {args, row_count(args.x), last_size(args.x), outputs};
}

size_t execute(const Call& call, const LinearArgs& args) {
  const LinearParams params = checked(call, args);
  if (params.tokens == 0) return 0;
  if (call.is_on_cuda()) return run_on_cuda(call, params);
  return dispatch(call.isa(), [&]<Isa kIsa>() { return linear_cpu<kIsa>(call, params); });
}

}  // namespace

void linear(Context& context, const LinearArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t linear_workspace_size(const Context& context, const LinearArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
