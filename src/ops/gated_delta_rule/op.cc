#include <algorithm>
#include <cmath>

#include "core/sequence_checks.h"
#include "ops/gated_delta_rule/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "gated_delta_rule";
constexpr int64_t kMaxHeadSize = 256;
constexpr int64_t kMaxCudaKeySize = 128;  // A warp keeps whole columns of the state in registers.

int64_t count_slots(const Checker& check, const GatedDeltaRuleArgs& args, int64_t sequences) {
  if (!args.state_indices) return sequences;
  check.input("state_indices", args.state_indices, kIndices, {sequences});
  const Tensor& pool = args.initial_state ? args.initial_state : args.final_state;
  if (!pool) check.fail("state_indices must come with initial_state or final_state");
  return pool.rank() > 0 ? pool.shape()[0] : kAny;
}

GatedDeltaRuleParams checked(const Checker& check, const GatedDeltaRuleArgs& args) {
  check.input("q", args.q, check.operand_dtypes(), {kAny, kAny, kAny, kAny});
  const Extents& q = args.q.shape();
  check.input("k", args.k, args.q.dtype(), q);
  check.input("v", args.v, args.q.dtype(), {q[0], q[1], kAny, kAny});
  const Extents& v = args.v.shape();
  check.input("g", args.g, kFloats, {v[0], v[1], v[2]});
  check.input("beta", args.beta, kFloats, {v[0], v[1], v[2]});
  check.output("output", args.output, args.q.dtype(), v);
  check.range("the head size of q", q[3], 1, check.is_on_cuda() ? kMaxCudaKeySize : kMaxHeadSize);
  check.range("the head size of v", v[3], 1, kMaxHeadSize);
  check.multiple("the heads of v", v[2], "the heads of q", q[2]);

  const int64_t sequences = count_sequences(check, "q", q[0], args.cu_seqlens);
  const int64_t slots = count_slots(check, args, sequences);
  const Extents state = {slots, v[2], q[3], v[3]};
  check.optional_input("initial_state", args.initial_state, DType::float32, state);
  check.optional_output("final_state", args.final_state, DType::float32, state);
  return {.args = args,
          .sequences = sequences,
          .tokens = q[1],
          .key_heads = q[2],
          .value_heads = v[2],
          .key_size = q[3],
          .value_size = v[3],
          .slots = slots,
          .scale = args.scale.value_or(1.0F / std::sqrt(static_cast<float>(q[3])))};
}

size_t execute(const Call& call, const GatedDeltaRuleArgs& args) {
  const Checker check(kOp, call.context());
  const GatedDeltaRuleParams params = checked(check, args);
  const bool writes_nothing = args.output.elements() == 0 && args.final_state.elements() == 0;
  if (call.is_on_cuda()) return writes_nothing ? 0 : run_on_cuda(call, params);
  if (call.runs() && args.cu_seqlens) check_boundaries(check, "q", params.tokens, args.cu_seqlens);
  const size_t for_check = args.state_indices
                               ? check_slots(call, check, args.state_indices, params.slots,
                                             static_cast<bool>(args.final_state))
                               : 0;
  if (writes_nothing) return for_check;
  return std::max(for_check, dispatch(call.isa(), [&]<Isa kIsa>() {
                    return gated_delta_rule_cpu<kIsa>(call, params);
                  }));
}

}  // namespace

void gated_delta_rule(Context& context, const GatedDeltaRuleArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t gated_delta_rule_workspace_size(const Context& context, const GatedDeltaRuleArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
