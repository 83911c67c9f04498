// The delta rule for sequences of one token or of a few drafts, all in float32:
//   S ← exp(g)·S;   u = β·(v − Sᵀk);   S ← S + k·uᵀ;   output = scale·Sᵀq
//
// A warp keeps 16 value columns of a head's state in registers, for all the tokens. There is no
// shared memory. The kernel is bound by reading and writing the states.
#include "ops/gated_delta_rule/cuda/scan_plan.h"
#include "ops/gated_delta_rule/cuda/state.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kColumns = 64;
constexpr int kThreads = kColumns / kFragment * kWarpSize;

template <DType kType, int kKeySize, bool kHasDrafts>
__global__ void __launch_bounds__(kThreads, kHasDrafts ? 2 : 3)
    delta_step(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const auto task = DeltaTask::of_sequence(p, blockIdx.x, kColumns, warp_index());
  if (!task.is_computed) return task.answer_without_state(p);
  StepToken<kType, kKeySize> token(p, task, 0);  // Before the state, so both take one trip.
  DeltaState<kKeySize> state;
  state.load(p, task);
#pragma unroll 1
  for (;;) {
    if (token.exists) state.step(p, task, token);
    const int done = token.index + 1;
    state.store(p, task, task.slots.after(p.pool, task.index, done, task.sequence.length));
    if (!kHasDrafts || done >= task.sequence.length) break;
    token = {p, task, done};
  }
}

void launch(LaunchPlan& plan, const Params& p) {
  for_type_and_depth(p.q.dtype, p.padded_key_size(), [&]<DType kType, int kKeySize>() {
    const auto function =
        p.tokens > 1 ? delta_step<kType, kKeySize, true> : delta_step<kType, kKeySize, false>;
    plan.launch(Kernel<Params>{function, kThreads}, p.tasks(), p);
  });
}

const KernelRegistration kStep(
    delta_kernels, {.name = "step",
                    .columns = kColumns,
                    .serves = [](const DeviceInfo& device,
                                 const Params& p) { return !has_tokens_to_scan(device, p); },
                    .cost = [](const DeviceInfo&, const Params&) { return 0.0; },
                    .launch = launch});

}  // namespace
}  // namespace solkern::cuda
