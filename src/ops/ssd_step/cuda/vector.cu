// The step of step.cuh as Mamba-2 calls it: `a` is the same along a row of the state, and a lane's
// four columns of the state, of b and of c are one aligned vector each.
#include "ops/ssd_step/cuda/step.cuh"

namespace solkern::cuda::step {
namespace {

template <DType kStateType>
class VectorColumns {
 public:
  static constexpr int kBlocksOnMultiprocessor = 5;

  SOLKERN_DEVICE VectorColumns(const SsdStepCall& p, const Task& task, int column)
      : offset_(offset_of(p.state, task.slots.source(), task.head, task.first_row) + column) {
    const bool reads = has(p, column, 0);
    SOLKERN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      state_[r] = Raw::load_if(reads && r < task.read_rows, p.state.data, kStateType,
                               offset_ + r * p.state.strides[2]);
    }
    b_ =
        Raw::load_if(reads, p.b.data, p.b.dtype, offset_of(p.b, task.item, 0, task.group) + column);
    c_ =
        Raw::load_if(reads, p.c.data, p.c.dtype, offset_of(p.c, task.item, 0, task.group) + column);
  }

  static SOLKERN_DEVICE bool has(const SsdStepCall& p, int column, int /*i*/) {
    return column < p.state_size;
  }

  SOLKERN_DEVICE Run<kColumns> b() const { return b_.value(); }
  SOLKERN_DEVICE Run<kColumns> c() const { return c_.value(); }
  SOLKERN_DEVICE Run<kColumns> state(int r) const { return state_[r].value(); }

  SOLKERN_DEVICE Run<kColumns> decay(const SsdStepCall& /*p*/, int r, float /*dt*/,
                                     float row_decay) const {
    return Run<kColumns>::all(__shfl_sync(kAllLanes, row_decay, r));
  }

  // `shift` elements away from where the row was read.
  SOLKERN_DEVICE void store_state(const SsdStepCall& p, int64_t shift, int r, int column,
                                  const Run<kColumns>& h) const {
    if (has(p, column, 0))
      h.store(p.state.data, kStateType, offset_ + shift + r * p.state.strides[2]);
  }

 private:
  using Raw = RawRun<kColumns>;

  int64_t offset_;
  Raw state_[kRows], b_, c_;
};

template <int kRank>
bool has_vectors(const View<kRank>& view) {
  return reinterpret_cast<uintptr_t>(view.data) % (kColumns * size_of(view.dtype)) == 0 &&
         view.strides[kRank - 1] == 1 &&
         std::all_of(view.strides, view.strides + kRank - 1,
                     [](int64_t stride) { return stride % kColumns == 0; });
}

bool serves(const DeviceInfo& /*device*/, const SsdStepCall& call) {
  return call.tokens == 1 && call.a.strides[2] == 0 && call.state_size % kColumns == 0 &&
         has_vectors(call.state) && has_vectors(call.b) && has_vectors(call.c);
}

void launch(LaunchPlan& plan, const SsdStepCall& call) {
  const auto kernel_for = []<DType kType>() {
    return Kernel<SsdStepCall>{ssd_step<VectorColumns<kType>>, kThreads};
  };
  plan.launch(call.state.dtype == DType::float32 ? kernel_for.operator()<DType::float32>()
                                                 : for_16_bit_type(call.state.dtype, kernel_for),
              call.blocks, call);
}

// The cost is a lane's loads for one row of the state.
const KernelRegistration kVectorStep(ssd_step_kernels,
                                     {.name = "vector",
                                      .serves = serves,
                                      .cost = [](const DeviceInfo&,
                                                 const SsdStepCall&) { return 1.0; },
                                      .launch = launch});

}  // namespace
}  // namespace solkern::cuda::step
