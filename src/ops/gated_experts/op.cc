#include "core/linear_checks.h"
#include "ops/gated_experts/params.h"

namespace solkern {
namespace {

constexpr const char* kOp = "gated_experts";

void check_indices(const Checker& check, const GatedExpertsParams& params) {
  for (int64_t token = 0; token < params.tokens; ++token) {
    for (int64_t choice = 0; choice < params.choices; ++choice) {
      const int64_t expert = params.expert_of(token, choice);
      if (expert < params.experts) continue;
      check.fail("expert_indices must be below the {} experts, got {} at [{}, {}]", params.experts,
                 expert, token, choice);
    }
  }
}

GatedExpertsParams checked(const Call& call, const GatedExpertsArgs& args) {
  const Checker check(kOp, call.context());
  if (check.is_on_cuda()) check.fail("it has no CUDA kernel, so the context must be the CPU's");
  check.input("x", args.x, kFloats, {kAny, kAny});
  const DType dtype = args.x.dtype();
  const int64_t tokens = args.x.shape()[0];
  const int64_t width = args.x.shape()[1];
  check.input("gate", args.gate, dtype, {kAny, kAny, width});
  const int64_t experts = args.gate.shape()[0];
  const int64_t hidden = args.gate.shape()[1];
  check.input("up", args.up, dtype, args.gate.shape());
  check.input("down", args.down, dtype, {experts, kAny, hidden});
  const int64_t outputs = args.down.shape()[1];
  check_weight_sizes(check, "an expert's gate", {hidden, width});
  check_weight_sizes(check, "an expert's down", {outputs, hidden});
  check.input("expert_indices", args.expert_indices, kIndices, {tokens, kAny});
  check.input("expert_weights", args.expert_weights, kFloats, args.expert_indices.shape());
  check.output("output", args.output, dtype, {tokens, outputs});
  const GatedExpertsParams params{args,   tokens, args.expert_indices.shape()[1], experts, width,
                                  hidden, outputs};
  if (call.runs()) check_indices(check, params);
  return params;
}

size_t execute(const Call& call, const GatedExpertsArgs& args) {
  const GatedExpertsParams params = checked(call, args);
  if (params.tokens == 0) return 0;
  return dispatch(call.isa(), [&]<Isa kIsa>() { return gated_experts_cpu<kIsa>(call, params); });
}

}  // namespace

void gated_experts(Context& context, const GatedExpertsArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t gated_experts_workspace_size(const Context& context, const GatedExpertsArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
