#include "core/linear_checks.h"
#include "ops/run_on_cuda.h"
#include "ops/transformer_block/params.h"

namespace solkern {
namespace {

constexpr const char* kOp = "transformer_block";
constexpr int64_t kMaxHeadSize = 256;
constexpr int64_t kMaxHeadSizeOnCuda = 128;

void check_norm(const Checker& check, const ArgumentName& name, const LayerNorm& norm,
                int64_t width) {
  check.optional_input({&name, "weight"}, norm.weight, kFloats, {width});
  check.optional_input({&name, "bias"}, norm.bias, kFloats, {width});
}

// Returns heads · head size. `source` is the shape of what the keys and values come from.
int64_t check_attention(const Checker& check, const LinearChecker& linear, const ArgumentName& name,
                        const Attention& attention, int64_t width, const Extents& source,
                        int64_t max_head_size) {
  const int64_t inner = linear.layer({&name, "query"}, attention.query, kAny, width);
  if (attention.heads < 1 || inner % attention.heads != 0) {
    check.fail("{}.heads must divide the {} rows of its query weight, got {}", name.text(), inner,
               attention.heads);
  }
  check.range({&name, "query's head size"}, inner / attention.heads, 1, max_head_size);
  linear.layer({&name, "key"}, attention.key, inner, source[2]);
  linear.layer({&name, "value"}, attention.value, inner, source[2]);
  linear.layer({&name, "out"}, attention.out, width, inner);
  check.optional_input({&name, "key_mask"}, attention.key_mask, kFloats, {source[0], source[1]});
  return inner;
}

TransformerBlockParams checked(const Call& call, const TransformerBlockArgs& args) {
  const Checker check(kOp, call.context());
  check.input("x", args.x, kFloats, {kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  const int64_t width = x[2];
  check.input("context", args.context, args.x.dtype(), {x[0], kAny, kAny});
  const Extents& context = args.context.shape();
  check_count(check, "the tokens of x", x[0] * x[1]);
  check_count(check, "the tokens of context", context[0] * context[1]);
  check_norm(check, "norm1", args.norm1, width);
  check_norm(check, "norm2", args.norm2, width);
  check_norm(check, "norm3", args.norm3, width);
  if (!(args.norm_eps >= 0.0F)) check.fail("norm_eps must not be negative, got {}", args.norm_eps);

  const LinearChecker linear(check, args.x.dtype(), args.precision);
  const int64_t max_head_size = call.is_on_cuda() ? kMaxHeadSizeOnCuda : kMaxHeadSize;
  const int64_t self_width = check_attention(check, linear, "self_attention", args.self_attention,
                                             width, x, max_head_size);
  const int64_t cross_width = check_attention(check, linear, "cross_attention",
                                              args.cross_attention, width, context, max_head_size);
  const int64_t hidden = linear.layer("gate", args.gate, kAny, width);
  linear.layer("up", args.up, hidden, width);
  linear.layer("down", args.down, width, hidden);
  check.output("output", args.output, args.x.dtype(), x);
  return {.args = args,
          .batch = x[0],
          .tokens = x[1],
          .width = width,
          .context_tokens = context[1],
          .context_width = context[2],
          .self_width = self_width,
          .cross_width = cross_width,
          .hidden = hidden};
}

size_t execute(const Call& call, const TransformerBlockArgs& args) {
  const TransformerBlockParams params = checked(call, args);
  if (args.output.elements() == 0) return 0;
  if (call.is_on_cuda()) return run_on_cuda(call, params);
  return dispatch(call.isa(),
                  [&]<Isa kIsa>() { return transformer_block_cpu<kIsa>(call, params); });
}

}  // namespace

void transformer_block(Context& context, const TransformerBlockArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t transformer_block_workspace_size(const Context& context, const TransformerBlockArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
