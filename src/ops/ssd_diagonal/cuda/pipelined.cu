// Y = (C·Bᵀ ∘ D)·X, where D[i,j] = exp(a[j+1] + … + a[i]) for j ≤ i.
//
// A block takes one chunk (64 of its rows, if it has over 128) and up to eight panels of 64 columns
// of one group's heads. Tiles of C and B, and then of X, stream through a ring in shared memory.
//
// Each scheduler has three warps, which share the same bands of 16 rows. The score warp keeps the
// bands' lower blocks of C·Bᵀ in registers. It decays them once for each head, and passes them on
// through shared memory. The two output warps take those scores into registers and multiply them by
// every panel of the head, while the score warp decays the next head's.
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/ssd_diagonal/cuda/output_warp.cuh"
#include "ops/ssd_diagonal/cuda/score_warp.cuh"

namespace solkern::cuda::ssd {
namespace {

template <DType kType, class S>
__global__ void __launch_bounds__(kThreads, S::kBlocksOnMultiprocessor)
    ssd_diagonal(const __grid_constant__ Params p) {
  // The shuffle tells the compiler that no branch on this splits a warp.
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  if (warp == kOutputWarps) Shared<S>::get().schedule.make(p);
  follow_earlier_launch();
  WholeBlock::sync();
  if (warp < kOutputWarps) {
    OutputWarp<kType, S>(p, warp).run();
  } else {
    ScoreWarp<kType, S>(p, warp).run();
  }
}

const Setting kPanelsSetting("ssd_panels", {"1", "2", "4", "8"}, Bits::same);

template <class Visitor>
auto for_shape(const SsdDiagonalCall& call, Visitor visit) {
  if (call.length <= 64) return visit(Shape<64>());
  return call.length <= 128 ? visit(Shape<128>()) : visit(Shape<256>());
}

int64_t blocks_in_group(const SsdDiagonalCall& call, int panels_in_block) {
  return ceil_div(int64_t{call.heads_in_group} * call.panels_in_head, panels_in_block);
}

template <class S>
int64_t blocks(const SsdDiagonalCall& call, int panels_in_block) {
  return call.batch * call.chunks * call.groups * blocks_in_group(call, panels_in_block) *
         ceil_div(call.length, S::kRows);
}

struct Division {
  size_t option;  // Of kPanelsSetting.
  double bytes;   // That the busiest multiprocessor moves.
};

// Each block of a group reads C and B again, so a group is divided only to fill the GPU.
template <class S>
Division best_division(const DeviceInfo& device, const SsdDiagonalCall& call) {
  constexpr int kTilesInLatency = 2;  // What could be moved while a block starts and ends.
  Division best{0, kInfinity};
  for (size_t option = 0; 1 << option <= kMostPanels; ++option) {
    const int64_t panels =
        std::min<int64_t>(1 << option, int64_t{call.heads_in_group} * call.panels_in_head);
    const int64_t tiles = ceil_div(blocks<S>(call, 1 << option), device.multiprocessors) *
                          (kTilesInLatency + 2 * call.state_panels + 2 * panels);
    const double bytes = static_cast<double>(tiles) * sizeof(typename S::Tile);
    if (bytes <= best.bytes) best = {option, bytes};
  }
  return best;
}

template <class S>
void launch(LaunchPlan& plan, const SsdDiagonalCall& call) {
  static_assert(Shared<S>::bytes(S::kFewStages) <= 99 * 1024, "sm_86 must hold a block");
  const int panels = 1 << plan.choose(kPanelsSetting, best_division<S>(plan.device(), call).option);
  const bool holds_many = plan.device().blocks_that_fit(Shared<S>::bytes(kManyStages)) > 0;
  const int stages = holds_many ? kManyStages : S::kFewStages;
  const Kernel<Params> kernel = for_16_bit_type(call.x.dtype, [&]<DType kType>() {
    return Kernel<Params>{ssd_diagonal<kType, S>, kThreads, Shared<S>::bytes(stages)};
  });
  plan.launch(
      kernel, blocks<S>(call, panels),
      {call, Divisor(ceil_div(call.length, S::kRows)), Divisor(blocks_in_group(call, panels)),
       Divisor(call.groups), Divisor(call.chunks), Divisor(call.panels_in_head), panels, stages});
}

const KernelRegistration kPipelined(
    ssd_diagonal_kernels,
    {.name = "pipelined",
     .serves = [](const DeviceInfo&, const SsdDiagonalCall&) { return true; },
     .cost =
         [](const DeviceInfo& device, const SsdDiagonalCall& call) {
           return for_shape(call, [&]<class S>(S) { return best_division<S>(device, call).bytes; });
         },
     .launch =
         [](LaunchPlan& plan, const SsdDiagonalCall& call) {
           for_shape(call, [&]<class S>(S) { launch<S>(plan, call); });
         }});

}  // namespace
}  // namespace solkern::cuda::ssd
