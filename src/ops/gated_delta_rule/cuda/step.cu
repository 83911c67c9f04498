// The delta rule for sequences of one token, all in float32:
//   S ← exp(g)·S;   u = β·(v − Sᵀk);   S ← S + k·uᵀ;   output = scale·Sᵀq
//
// A warp keeps 16 value columns of a head's state in registers. There is no shared memory. The
// kernel is bound by reading and writing the states.
#include "ops/gated_delta_rule/cuda/state.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kColumns = 64;
constexpr int kThreads = kColumns / kFragment * kWarpSize;

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(kThreads, 3) delta_step(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const DeltaTask task(p, kColumns, warp_index());
  if (!task.has_slot(p)) return task.answer_without_slot(p);
  const OnlyToken<kType, kKeySize> token(p, task);  // Before the state, so both take one trip.
  DeltaState<kKeySize> state;
  state.load(p, task);
  if (token.exists) state.step(p, task, token);
  state.store(p, task);
}

void launch(LaunchPlan& plan, const Params& p) {
  for_type_and_depth(p.q.dtype, p.padded_key_size(), [&]<DType kType, int kKeySize>() {
    plan.launch(Kernel<Params>{delta_step<kType, kKeySize>, kThreads}, p.blocks_of(kColumns), p);
  });
}

const KernelRegistration kStep(delta_kernels,
                               {.name = "step",
                                .columns = kColumns,
                                .serves = [](const DeviceInfo&,
                                             const Params& p) { return p.tokens <= 1; },
                                .cost = [](const DeviceInfo&, const Params&) { return 0.0; },
                                .launch = launch});

}  // namespace
}  // namespace solkern::cuda
