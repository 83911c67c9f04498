// The delta rule for sequences of one token. It is bound by reading and writing the states.
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/gated_delta_rule/cuda/state.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kThreads = kDeltaStepColumns / kFragment * kWarpSize;

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(kThreads, 3) delta_step(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const DeltaTask task(p, kDeltaStepColumns);
  if (task.answer_if_slotless(p)) return;
  DeltaState<kKeySize> state;
  state.load(p, task);
  if (task.sequence.length == 1) state.template step<kType>(p, task);
  state.store(p, task);
}

}  // namespace

Kernel<Params> delta_step_kernel(DType dtype, int64_t key_size) {
  return for_type_and_depth(dtype, key_size, []<DType kType, int kKeySize>() {
    return Kernel<Params>{delta_step<kType, kKeySize>, kThreads};
  });
}

}  // namespace solkern::cuda
