// The fixture of the delta rule's tests.
#pragma once

#include "cuda/warpgroup/gpus.h"
#include "problems/gpu.h"
#include "support/op_test.h"

namespace solkern::test {

class DeltaRuleTest : public OpTest {
 protected:
  struct Sizes {
    int64_t batch = 2;
    int64_t tokens = 150;
    int64_t key_heads = 2;
    int64_t value_heads = 4;
    int64_t key_size = 0;  // usual_size() if 0.
    int64_t value_size = 0;
    int64_t states = batch;
  };

  static constexpr std::array kTokenInputs = {&GatedDeltaRuleArgs::q, &GatedDeltaRuleArgs::k,
                                              &GatedDeltaRuleArgs::v, &GatedDeltaRuleArgs::g,
                                              &GatedDeltaRuleArgs::beta};

  // Slow decay and states at both ends, as in real models.
  GatedDeltaRuleArgs make(DType dtype, Sizes s) {
    if (s.key_size == 0) s.key_size = usual_size(dtype);
    if (s.value_size == 0) s.value_size = usual_size(dtype);
    const Extents keys = {s.batch, s.tokens, s.key_heads, s.key_size};
    const Extents values = {s.batch, s.tokens, s.value_heads, s.value_size};
    const Extents gates = {s.batch, s.tokens, s.value_heads};
    const Extents state = {s.states, s.value_heads, s.key_size, s.value_size};
    return {.q = tensor(dtype, keys),
            .k = tensor(dtype, keys),
            .v = tensor(dtype, values),
            .g = tensor(DType::float32, gates, uniform(-0.05, 0)),
            .beta = tensor(dtype, gates, uniform(0, 1)),
            .l2_norm = true,
            .initial_state = tensor(DType::float32, state),
            .output = output(dtype, values),
            .final_state = output(DType::float32, state)};
  }

  bool has_warpgroups() {
    return is_on_cuda() && cuda::has_warpgroups(eval::gpu_of(context_)->device);
  }

  // The smallest that reaches the warpgroup kernel, where that serves the dtype.
  int64_t usual_size(DType dtype) {
    return dtype == DType::bfloat16 && has_warpgroups() ? 128 : 64;
  }

  static int largest_key() { return is_on_cuda() ? 128 : 256; }

  static double bound(const GatedDeltaRuleArgs& args) {
    return args.q.dtype() == DType::float32 ? 1e-4 : 1.5e-2;
  }

  void run(const GatedDeltaRuleArgs& args) {
    OpTest::run(gated_delta_rule, gated_delta_rule_workspace_size, args);
  }

  void expect_right(const GatedDeltaRuleArgs& args) {
    SCOPED_TRACE(format_text("{} q {} v {}", to_string(args.q.dtype()), to_string(args.q.shape()),
                             to_string(args.v.shape())));
    const reference::RecurrenceResult expected = reference::gated_delta_rule(args);
    run(args);
    EXPECT_TRUE(is_close_by_head(args.output, 1, expected.output, bound(args)));
    if (args.final_state) {
      EXPECT_TRUE(is_close_by_head(args.final_state, 2, expected.final_states, bound(args)));
    }
  }

  // Some of the batch (axis 0) or of the tokens (axis 1), with the states unchanged.
  static GatedDeltaRuleArgs part(GatedDeltaRuleArgs args, int axis, int64_t begin, int64_t end) {
    for (const auto input : kTokenInputs) args.*input = (args.*input).sliced(axis, begin, end);
    args.output = args.output.sliced(axis, begin, end);
    return args;
  }

  void force(const char* settings) { eval::gpu_of(context_)->tuning.force(settings); }

  GatedDeltaRuleArgs with_new_outputs(GatedDeltaRuleArgs args) {
    args.output = output_like(args.output);
    args.final_state = output_like(args.final_state);
    return args;
  }

  // Runs `alone` on state n, and expects the very bits that `together` has written.
  void expect_same_alone(GatedDeltaRuleArgs alone, const GatedDeltaRuleArgs& together, int64_t n) {
    const Tensor output_together = alone.output;
    alone.cu_seqlens = {};
    alone.initial_state = only(together.initial_state, 0, n);
    alone.final_state = output_like(alone.initial_state);
    alone.output = output_like(alone.output);
    run(alone);
    EXPECT_TRUE(is_same(alone.output, output_together)) << n;
    EXPECT_TRUE(is_same(alone.final_state, only(together.final_state, 0, n))) << n;
  }
};

}  // namespace solkern::test
