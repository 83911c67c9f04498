// Mamba-2's scan in bfloat16, on wgmma or tcgen05. With D[i,j] = exp(a·(dt[j+1] + … + dt[i])):
//   Yᵀ = h·Cᵀ·diag(decay since the start) + d∘Xᵀ + Xᵀ·((C·Bᵀ ∘ D)·diag(dt))ᵀ
//   h ← (the chunk's decay)·h + Xᵀ·diag(dt ∘ decay until the end)·B
//
// A block walks one segment of a sequence with one or two panels of a group's heads. Each panel has
// a warpgroup, whose sums hold h. One more warpgroup forms the scores of all the panels, ahead of
// their use. Helper warps move B, C and X into a ring of stages by TMA, work out the factors from
// dt, and move Y out of X's place. To sum a segment up, a block follows only the second line.
//
// B and C are four fifths of what a panel reads. So up to four panels share them: two in a block,
// and the two blocks of a cluster by multicast.
#include "core/arithmetic.h"
#include "cuda/runtime/staging.h"
#include "ops/ssd_scan/cuda/helper_warps.cuh"
#include "ops/ssd_scan/cuda/score_group.cuh"
#include "ops/ssd_scan/cuda/state_group.cuh"

namespace solkern::cuda::scan {
namespace {

// For each thread. They add up to what the block starts with: 128 or 168 for each warpgroup.
struct Registers {
  int of_state;
  int of_scores;
  int of_helpers;
};

template <class B>
constexpr Registers kRegisters = B::kPanels == 1    ? Registers{232, 136, 136}
                                 : kHasTensorMemory ? Registers{176, 88, 72}
                                                    : Registers{192, 72, 56};

template <class B>
SOLKERN_DEVICE void fill_outputs(const WarpgroupParams& p, const Task& task) {
  if (!B::kHasOutputs || warpgroup_index() >= B::kPanels) return;
  const Panel panel = Panel::of_block<B::kPanels>(p, warpgroup_index());
  task.fill_output(p, panel.head, panel.column + Warpgroup::first_row());
}

template <class B>
__global__ void __launch_bounds__(B::kThreads, 1)
    ssd_scan_warpgroups(const __grid_constant__ WarpgroupParams p) {
  B& block = B::get();
  // After a split, only the chain may still be running. Only the state groups use its results.
  if (!B::kHasOutputs || p.split.segmentation.places == 0) wait_for_earlier_launch();
  const Task task = Task::find<B::kPass>(p, blockIdx.x / p.blocks_in_segment);
  if (__all_sync(kAllLanes, task.is_computed) == 0) {
    wait_for_earlier_launch();
    return fill_outputs<B>(p, task);
  }
  if (thread_index() == 0) block.set_up(task, p.is_in_cluster ? kBlocksInCluster : 1);
  Warpgroup::set_up(block.groups);
  if (p.is_in_cluster) synchronise_cluster();
  let_next_launch_start();

  const int index = warpgroup_index();
  const auto multiply = [&](auto role) {
    Warpgroup group(block.groups, index);
    role(group);
    group.tear_down(block.groups);
  };
  if (index == B::kGroups) {
    if constexpr (B::kHasOutputs) shrink_registers<kRegisters<B>.of_helpers>();
    run_helper_warp<B>(p, uniform_warp_index() % kWarpgroupWarps);
  } else if constexpr (!B::kHasOutputs) {
    multiply([&](Warpgroup& group) { StateGroup<B>(p, group).sum_up(); });
  } else if (index < B::kPanels) {
    grow_registers<kRegisters<B>.of_state>();
    multiply([&](Warpgroup& group) { StateGroup<B>(p, group).scan(); });
  } else {
    shrink_registers<kRegisters<B>.of_scores>();
    multiply([](Warpgroup& group) { run_score_group<B>(group); });
  }
}

const Setting kPanelsSetting("ssd_scan_panels", {"1", "2"}, Bits::same);
const Setting kMulticastSetting("ssd_scan_multicast", {"off", "on"}, Bits::same);

// `size` entries of `columns` each, for every token.
MappedTensor mapped(const SsdScanCall& call, const View<4>& view, int64_t size, int64_t columns) {
  return {view.data,
          columns,
          {{size, view.strides[2]},
           {call.tokens, view.strides[1], kChunk},
           {call.batch, view.strides[0]}}};
}

// Strides that TMA cannot take must not send a sequence to another kernel, and change its bits.
TensorMap map_of_input(LaunchPlan& plan, const SsdScanCall& call, View<4> view, int64_t size,
                       int64_t columns) {
  if (view.data == nullptr || call.tokens == 0) return {};
  if (!mapped(call, view, size, columns).can_be_mapped()) {
    const MutableTensor own = plan.take(kType, {call.batch, call.tokens, size, columns});
    const int64_t* strides = view.strides;
    copy(plan,
         {view.data, kType, own.shape(), {strides[0], strides[1], strides[2], 1}, own.device()},
         own);
    view = own;
  }
  return plan.launches() ? mapped(call, view, size, columns).encode() : TensorMap{};
}

WarpgroupParams with_maps(LaunchPlan& plan, const SsdScanCall& call) {
  const int64_t heads = call.heads.value();
  const int64_t groups = heads / call.heads_in_group.value();
  const int64_t columns = int64_t{kColumns} * call.panels_in_head.value();
  const MappedTensor output = mapped(call, call.output, heads, columns);
  return {call,
          map_of_input(plan, call, call.x, heads, columns),
          map_of_input(plan, call, call.z, heads, columns),
          map_of_input(plan, call, call.b, groups, call.padded_state_size()),
          map_of_input(plan, call, call.c, groups, call.padded_state_size()),
          output.can_be_mapped() && plan.launches() ? output.encode() : TensorMap{},
          Divisor(),
          output.can_be_mapped(),
          false};
}

template <Pass kPass>
void launch_pass(const LaunchPlan& plan, WarpgroupParams p, int64_t segments, int64_t panels) {
  const auto launch_as = [&]<class B>() {
    static_assert(sizeof(B) <= 227 * 1024);
    p.blocks_in_segment = Divisor(p.panels() / B::kPanels);
    plan.launch(Kernel<WarpgroupParams>{ssd_scan_warpgroups<B>, B::kThreads, sizeof(B),
                                        p.is_in_cluster ? kBlocksInCluster : 1},
                segments * p.blocks_in_segment.value(), p);
  };
  const auto launch_with = [&]<int kStateSize>() {
    panels == 2 ? launch_as.template operator()<Block<kStateSize, 2, kPass>>()
                : launch_as.template operator()<Block<kStateSize, 1, kPass>>();
  };
  p.padded_state_size() == 64 ? launch_with.template operator()<64>()
                              : launch_with.template operator()<128>();
}

void launch(LaunchPlan& plan, const SsdScanCall& call) {
  const int64_t multiprocessors = plan.device().multiprocessors;
  const int64_t in_group = int64_t{call.heads_in_group.value()} * call.panels_in_head.value();
  const bool takes_two = in_group % 2 == 0 && call.z.data == nullptr;  // z takes a panel's place.
  WarpgroupParams p = with_maps(plan, call);
  p.split = plan_split(plan, call, multiprocessors * (takes_two ? 2 : 1) / call.panels());

  const Segmentation& segments = p.split.segmentation;
  const auto rounds = [&](int64_t panels_in_block) {
    return ceil_div(segments.numbers * call.panels(), panels_in_block * multiprocessors);
  };
  // By their products, a block of two panels takes 12 units of time and a block of one takes 7.
  const bool prefers_two = takes_two && 12 * rounds(2) < 7 * rounds(1);
  const int64_t panels =
      1 + plan.choose(kPanelsSetting, prefers_two ? 1 : 0, Options(1).set(1, takes_two));
  launch_pass<Pass::summaries>(plan, p, segments.places, panels);
  chain_segments(plan, p);
  p.is_in_cluster =
      in_group % (kBlocksInCluster * panels) == 0 && plan.choose(kMulticastSetting, 1) == 1;
  launch_pass<Pass::outputs>(plan, p, segments.numbers, panels);
}

// No GPU holds 2^31 distinct tokens, so the last condition makes no real call depend on its batch.
bool serves(const DeviceInfo& device, const SsdScanCall& call) {
  return has_warpgroups(device) && call.x.dtype == kType && call.state_size <= 128 &&
         call.tokens <= INT32_MAX - kChunk;
}

// The cost is the multiplications of the state for each token, at twice the rate of mma.sync.
const KernelRegistration kWarpgroups(ssd_scan_kernels,
                                     {.name = "warpgroups",
                                      .serves = serves,
                                      .cost =
                                          [](const DeviceInfo&, const SsdScanCall& call) {
                                            return 1.0 * kColumns * call.state_size;
                                          },
                                      .launch = launch});

}  // namespace
}  // namespace solkern::cuda::scan
