// The step of step.cuh for several tokens, such as drafts, with any strides and dtypes.
//
// A warp keeps four rows of one state in registers from the first token to the last, so it reads
// them once. Lane n has columns n, n + 32 and so on.
#include "ops/ssd_step/cuda/step.cuh"

namespace solkern::cuda::step {
namespace {

template <int kInLane>
class HeldRows {
 public:
  SOLKERN_DEVICE HeldRows(const SsdStepCall& p, const Task& task) : p_(p), task_(task) {
    RawFloat raw[kRows][kInLane];
    for_each([&](int r, int i, bool exists) {
      raw[r][i] = RawFloat::load_if(exists && r < task.read_rows, p.state, task.slots.source(),
                                    task.head, task.first_row + r, column(i));
    });
    for_each([&](int r, int i, bool) { h_[r][i] = raw[r][i].value(); });
  }

  SOLKERN_DEVICE void step(int token) {
    const RowInputs inputs(p_, task_, token);
    RawFloat b[kInLane];
    RawFloat c[kInLane];
    SOLKERN_UNROLL
    for (int i = 0; i < kInLane; ++i) {
      const bool exists = column(i) < p_.state_size;
      b[i] = RawFloat::load_if(exists, p_.b, task_.item, token, task_.group, column(i));
      c[i] = RawFloat::load_if(exists, p_.c, task_.item, token, task_.group, column(i));
    }
    const int64_t slot = task_.slot_after(p_, token + 1);
    const float dt = inputs.dt(p_);
    float sums[kRows] = {};
    SOLKERN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float input = __shfl_sync(kAllLanes, dt * inputs.x.value(), r);
      const float step = __shfl_sync(kAllLanes, kLog2E * dt, r);
      const float row_decay = exp2(step * __shfl_sync(kAllLanes, inputs.a.value(), r));
      SOLKERN_UNROLL
      for (int i = 0; i < kInLane; ++i) {
        if (r >= task_.rows || column(i) >= p_.state_size) break;
        const float decay =
            p_.a.strides[2] == 0
                ? row_decay
                : exp2(step * load_float(p_.a, task_.head, task_.first_row + r, column(i)));
        h_[r][i] = fmaf(decay, h_[r][i], input * b[i].value());
        sums[r] = fmaf(h_[r][i], c[i].value(), sums[r]);
        if (slot >= 0)
          store_float(h_[r][i], p_.state, slot, task_.head, task_.first_row + r, column(i));
      }
    }
    inputs.store_output(p_, task_, token, sums);
  }

 private:
  static SOLKERN_DEVICE int column(int i) { return kWarpSize * i + lane_index(); }

  template <class Visitor>
  SOLKERN_DEVICE void for_each(Visitor visit) const {
    SOLKERN_UNROLL
    for (int n = 0; n < kRows * kInLane; ++n)
      visit(n / kInLane, n % kInLane, column(n % kInLane) < p_.state_size);
  }

  const SsdStepCall& p_;
  const Task& task_;
  float h_[kRows][kInLane];
};

template <int kInLane>
__global__ void __launch_bounds__(kThreads, 2)
    ssd_step_tokens(const __grid_constant__ SsdStepCall p) {
  follow_earlier_launch();
  const Task task(p);
  if (task.rows <= 0) return;
  HeldRows<kInLane> rows(p, task);
#pragma unroll 1
  for (int token = 0; token < p.tokens; ++token) rows.step(token);
}

void launch(LaunchPlan& plan, const SsdStepCall& call) {
  const auto function = call.state_size <= 4 * kWarpSize ? ssd_step_tokens<4> : ssd_step_tokens<8>;
  plan.launch(Kernel<SsdStepCall>{function, kThreads}, call.blocks, call);
}

const KernelRegistration kTokensStep(
    ssd_step_kernels,
    {.name = "tokens",
     .serves = [](const DeviceInfo&, const SsdStepCall& call) { return call.tokens > 1; },
     .cost = [](const DeviceInfo&, const SsdStepCall&) { return 1.0 * kColumns; },
     .launch = launch});

}  // namespace
}  // namespace solkern::cuda::step
