#include "core/checker.h"
#include "ops/run_on_cuda.h"
#include "ops/ssd_diagonal/params.h"

namespace solkern {
namespace {

constexpr const char* kOp = "ssd_diagonal";
constexpr int64_t kMaxSize = 256;

SsdDiagonalParams checked(const Checker& check, const SsdDiagonalArgs& args) {
  check.input("x", args.x, check.operand_dtypes(), {kAny, kAny, kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  check.input("a", args.a, kFloats, {x[0], x[3], x[1], x[2]});
  check.input("b", args.b, args.x.dtype(), {x[0], x[1], x[2], kAny, kAny});
  check.input("c", args.c, args.x.dtype(), args.b.shape());
  check.output("output", args.output, args.x.dtype(), x);
  const SsdDiagonalParams params{.args = args,
                                 .batch = x[0],
                                 .chunks = x[1],
                                 .length = x[2],
                                 .heads = x[3],
                                 .head_size = x[4],
                                 .groups = args.b.shape()[3],
                                 .state_size = args.b.shape()[4]};
  check.range("the chunk length of x", params.length, 1, kMaxSize);
  check.range("the head size of x", params.head_size, 1, kMaxSize);
  check.range("the state size of b", params.state_size, 1, kMaxSize);
  check.multiple("the heads of x", params.heads, "the groups of b", params.groups);
  return params;
}

size_t execute(const Call& call, const SsdDiagonalArgs& args) {
  const SsdDiagonalParams params = checked(Checker(kOp, call.context()), args);
  if (args.output.elements() == 0) return 0;
  if (call.is_on_cuda()) return run_on_cuda(call, params);
  return dispatch(call.isa(), [&]<Isa kIsa>() { return ssd_diagonal_cpu<kIsa>(call, params); });
}

}  // namespace

void ssd_diagonal(Context& context, const SsdDiagonalArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t ssd_diagonal_workspace_size(const Context& context, const SsdDiagonalArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
