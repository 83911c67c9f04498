#include "core/checker.h"
#include "ops/merge_attention/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {

void merge_attention(Context& context, const MergeAttentionArgs& args) {
  const Call call = Call::to_run("merge_attention", context, {});
  const Checker check(call.op(), context);
  check.input("outputs", args.outputs, kFloats, {kAny, kAny, kAny, kAny});
  const Extents& shape = args.outputs.shape();
  check.input("lses", args.lses, DType::float32, {shape[0], shape[1], shape[2]});
  check.output("output", args.output, kFloats, {shape[1], shape[2], shape[3]});
  check.optional_output("lse", args.lse, DType::float32, {shape[1], shape[2]});
  if (args.output.elements() == 0 && args.lse.elements() == 0) return;
  if (call.is_on_cuda()) return static_cast<void>(run_on_cuda(call, args));
  dispatch(call.isa(), [&]<Isa kIsa>() { merge_attention_cpu<kIsa>(call.threads(), args); });
}

}  // namespace solkern
