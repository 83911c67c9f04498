#include "core/checker.h"
#include "ops/merge_attention/params.h"

namespace solkern {

void merge_attention(Context& context, const MergeAttentionArgs& args) {
  const Checker check("merge_attention", context);
  check.input("outputs", args.outputs, kFloats, {kAny, kAny, kAny, kAny});
  const Extents& shape = args.outputs.shape();
  check.input("lses", args.lses, DType::float32, {shape[0], shape[1], shape[2]});
  check.output("output", args.output, kFloats, {shape[1], shape[2], shape[3]});
  check.optional_output("lse", args.lse, DType::float32, {shape[1], shape[2]});
  dispatch(context.state().isa,
           [&]<Isa kIsa>() { merge_attention_cpu<kIsa>(context.threads(), args); });
}

}  // namespace solkern
