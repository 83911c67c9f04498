#include <algorithm>
#include <cmath>

#include "ops/gated_delta_rule/params.h"
#include "ops/run_on_cuda.h"

namespace solkern {
namespace {

constexpr const char* kOp = "gated_delta_rule";
constexpr int64_t kMaxHeadSize = 256;
constexpr int64_t kMaxCudaKeySize = 128;  // A warp keeps whole columns of the state in registers.

void check_gates(const Checker& check, const GatedDeltaRuleArgs& args) {
  const Extents& v = args.v.shape();
  check.optional_input("g", args.g, kFloats, {v[0], v[1], v[2]});
  check.optional_input("beta", args.beta, kFloats, {v[0], v[1], v[2]});
  check.optional_input("a_log", args.a_log, kFloats, {v[2]});
  check.optional_input("dt_bias", args.dt_bias, kFloats, {v[2]});
  if (args.a_log && !args.g) check.fail("a_log must come with g");
  if (args.dt_bias && !args.a_log) check.fail("dt_bias must come with a_log");
  if (args.beta_activation != BetaActivation::none && !args.beta)
    check.fail("beta must be given for its sigmoid");
}

float limit_of(BetaActivation activation) {
  switch (activation) {
    case BetaActivation::sigmoid: return 1;
    case BetaActivation::twice_sigmoid: return 2;
    case BetaActivation::none: break;
  }
  return 0;
}

GatedDeltaRuleParams checked(const Checker& check, const GatedDeltaRuleArgs& args) {
  check.input("q", args.q, check.operand_dtypes(), {kAny, kAny, kAny, kAny});
  const Extents& q = args.q.shape();
  check.input("k", args.k, args.q.dtype(), q);
  check.input("v", args.v, args.q.dtype(), {q[0], q[1], kAny, kAny});
  const Extents& v = args.v.shape();
  check_gates(check, args);
  check.output("output", args.output, kFloats, v);
  check.range("the head size of q", q[3], 1, check.is_on_cuda() ? kMaxCudaKeySize : kMaxHeadSize);
  check.range("the head size of v", v[3], 1, kMaxHeadSize);
  check.multiple("the heads of v", v[2], "the heads of q", q[2]);

  const Sequences sequences = Sequences::checked(check, "q", q[0], q[1], args.cu_seqlens);
  const StatePool pool = StatePool::checked(check, sequences.count, args.state_indices, args.pool,
                                            args.initial_state, args.final_state);
  if (pool.speculates() && args.variant != DeltaRuleVariant::models)
    check.fail("state_indices must have one axis in the benchmark's variant, which has no steps");
  const Extents state = {pool.slots, v[2], q[3], v[3]};
  check.optional_input("initial_state", args.initial_state, kFloats, state);
  check.optional_output("final_state", args.final_state, kFloats, state);
  return {.args = args,
          .sequences = sequences,
          .pool = pool,
          .key_heads = q[2],
          .value_heads = v[2],
          .key_size = q[3],
          .value_size = v[3],
          .scale = args.scale.value_or(1.0F / std::sqrt(static_cast<float>(q[3]))),
          .beta_limit = limit_of(args.beta_activation)};
}

size_t execute(const Call& call, const GatedDeltaRuleArgs& args) {
  const Checker check(kOp, call.context());
  const GatedDeltaRuleParams params = checked(check, args);
  const bool writes_nothing = args.output.elements() == 0 && args.final_state.elements() == 0;
  if (call.is_on_cuda()) return writes_nothing ? 0 : run_on_cuda(call, params);
  if (call.runs()) params.sequences.check_boundaries(check, "q");
  const size_t for_check = params.pool.check_indices(call, check, params.sequences);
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
