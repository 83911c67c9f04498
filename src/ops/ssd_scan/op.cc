#include <algorithm>

#include "ops/run_on_cuda.h"
#include "ops/ssd_scan/params.h"

namespace solkern {
namespace {

constexpr const char* kOp = "ssd_scan";
constexpr int64_t kMaxSize = 256;
constexpr int64_t kMaxCudaStateSize = 128;  // A warp keeps whole rows of the state in registers.

Tensor checked_d(const Checker& check, const Tensor& d, int64_t heads, int64_t head_size) {
  if (!d || d.rank() != 1) {
    check.optional_input("d", d, kFloats, {heads, head_size});
    return d;
  }
  check.input("d", d, kFloats, {heads});
  return {d.data(), d.dtype(), {heads, head_size}, {d.strides()[0], 0}, d.device()};
}

SsdScanParams checked(const Checker& check, const SsdScanArgs& args) {
  check.input("x", args.x, check.operand_dtypes(), {kAny, kAny, kAny, kAny});
  const Extents& x = args.x.shape();
  check.input("dt", args.dt, kFloats, {x[0], x[1], x[2]});
  check.input("a", args.a, kFloats, {x[2]});
  check.input("b", args.b, args.x.dtype(), {x[0], x[1], kAny, kAny});
  const Extents& b = args.b.shape();
  check.input("c", args.c, args.x.dtype(), b);
  check.optional_input("z", args.z, args.x.dtype(), x);
  check.optional_input("dt_bias", args.dt_bias, kFloats, {x[2]});
  check.optional_input("seq_idx", args.seq_idx, kIndices, {x[0], x[1]});
  check.output("output", args.output, kFloats, x);
  check.range("the head size of x", x[3], 1, kMaxSize);
  check.range("the state size of b", b[3], 1, check.is_on_cuda() ? kMaxCudaStateSize : kMaxSize);
  check.multiple("the heads of x", x[2], "the groups of b", b[2]);
  if (!(args.dt_min <= args.dt_max)) {
    check.fail("dt_min must be at most dt_max, got {} and {}", args.dt_min, args.dt_max);
  }

  const Sequences sequences = Sequences::checked(check, "x", x[0], x[1], args.cu_seqlens);
  check.optional_input("state_indices", args.state_indices, kIndices, {sequences.count});
  const StatePool pool = StatePool::checked(check, sequences.count, args.state_indices, args.pool,
                                            args.initial_state, args.final_state);
  if (args.seq_idx && args.pool.checkpoint_indices)
    check.fail("checkpoint_indices must not come with seq_idx: mark the sequences with cu_seqlens");
  const Extents state = {pool.slots, x[2], x[3], b[3]};
  check.optional_input("initial_state", args.initial_state, kFloats, state);
  check.optional_output("final_state", args.final_state, kFloats, state);
  return {.args = args,
          .d = checked_d(check, args.d, x[2], x[3]),
          .sequences = sequences,
          .pool = pool,
          .heads = x[2],
          .head_size = x[3],
          .groups = b[2],
          .state_size = b[3]};
}

size_t execute(const Call& call, const SsdScanArgs& args) {
  const Checker check(kOp, call.context());
  const SsdScanParams params = checked(check, args);
  const bool writes_nothing = args.output.elements() == 0 && args.final_state.elements() == 0;
  if (call.is_on_cuda()) return writes_nothing ? 0 : run_on_cuda(call, params);
  if (call.runs()) params.sequences.check_boundaries(check, "x");
  const size_t for_check = params.pool.check_indices(call, check, params.sequences);
  if (writes_nothing) return for_check;
  return std::max(for_check, dispatch(call.isa(), [&]<Isa kIsa>() {
                    return ssd_scan_cpu<kIsa>(call, params);
                  }));
}

}  // namespace

void ssd_scan(Context& context, const SsdScanArgs& args, Workspace workspace) {
  execute(Call::to_run(kOp, context, workspace), args);
}

size_t ssd_scan_workspace_size(const Context& context, const SsdScanArgs& args) {
  return execute(Call::to_measure(kOp, context), args);
}

}  // namespace solkern
