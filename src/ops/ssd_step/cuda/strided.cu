// The step of step.cuh for any strides and dtypes, an element at a time.
#include "ops/ssd_step/cuda/step.cuh"

namespace solkern::cuda::step {
namespace {

class StridedColumns {
 public:
  static constexpr int kBlocksOnMultiprocessor = 2;

  SOLKERN_DEVICE StridedColumns(const SsdStepCall& p, const Task& task, int column)
      : state_(from(p.state, task.slots.source(), task.head, task.first_row, column)) {
    const View<2> a = from(p.a, task.head, task.first_row, column);
    const View<2> b = from(p.b, task.item, 0, task.group, column);
    const View<2> c = from(p.c, task.item, 0, task.group, column);
    SOLKERN_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      const bool reads = has(p, column, i);
      b_[i] = RawFloat::load_if(reads, b, 0, i);
      c_[i] = RawFloat::load_if(reads, c, 0, i);
      SOLKERN_UNROLL
      for (int r = 0; r < kRows; ++r) {
        h_[r][i] = RawFloat::load_if(reads && r < task.read_rows, state_, r, i);
        a_[r][i] = RawFloat::load_if(reads && r < task.rows, a, r, i);
      }
    }
  }

  static SOLKERN_DEVICE bool has(const SsdStepCall& p, int column, int i) {
    return column + i < p.state_size;
  }

  SOLKERN_DEVICE Run<kColumns> b() const { return values(b_); }
  SOLKERN_DEVICE Run<kColumns> c() const { return values(c_); }
  SOLKERN_DEVICE Run<kColumns> state(int r) const { return values(h_[r]); }

  SOLKERN_DEVICE Run<kColumns> decay(const SsdStepCall& /*p*/, int r, float dt,
                                     float /*row_decay*/) const {
    const float step = __shfl_sync(kAllLanes, kLog2E * dt, r);
    return map([&](float a) { return exp2(step * a); }, values(a_[r]));
  }

  // `shift` elements away from where the row was read.
  SOLKERN_DEVICE void store_state(const SsdStepCall& p, int64_t shift, int r, int column,
                                  const Run<kColumns>& h) const {
    View<2> target = state_;
    target.data = const_cast<char*>(float_address(state_.data, state_.dtype, shift));
    SOLKERN_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if (has(p, column, i)) store_float(h[i], target, r, i);
    }
  }

 private:
  // The last two axes, from this element on.
  template <int kRank, class... Indices>
  static SOLKERN_DEVICE View<2> from(const View<kRank>& view, Indices... indices) {
    View<2> matrix;
    matrix.data =
        const_cast<char*>(float_address(view.data, view.dtype, offset_of(view, indices...)));
    matrix.strides[0] = view.strides[kRank - 2];
    matrix.strides[1] = view.strides[kRank - 1];
    matrix.dtype = view.dtype;
    return matrix;
  }

  static SOLKERN_DEVICE Run<kColumns> values(const RawFloat (&raw)[kColumns]) {
    Run<kColumns> run;
    SOLKERN_UNROLL
    for (int i = 0; i < kColumns; ++i) run[i] = raw[i].value();
    return run;
  }

  View<2> state_;
  RawFloat h_[kRows][kColumns], a_[kRows][kColumns], b_[kColumns], c_[kColumns];
};

// The cost is a lane's loads for one row of the state.
const KernelRegistration kStridedStep(
    ssd_step_kernels,
    {.name = "strided",
     .serves = [](const DeviceInfo&, const SsdStepCall& call) { return call.tokens == 1; },
     .cost = [](const DeviceInfo&, const SsdStepCall&) { return 2.0 * kColumns; },
     .launch =
         [](LaunchPlan& plan, const SsdStepCall& call) {
           plan.launch(Kernel<SsdStepCall>{ssd_step<StridedColumns>, kThreads}, call.blocks, call);
         }});

}  // namespace
}  // namespace solkern::cuda::step
