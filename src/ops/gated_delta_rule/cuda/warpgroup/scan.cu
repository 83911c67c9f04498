// The delta rule in one launch on Hopper and Blackwell, for bfloat16 keys of 128. For each chunk:
//   R = V − diag(recall)·K·S;   O = diag(query)·Q·S + X·R;   S ← exp(d₆₃)·S + Kᵀ·(T·R)
// where the triangular X and T, and the factors, follow from q, k and the gates alone.
//
// A pair of blocks takes 128 value columns of one head through a sequence, or a segment of one.
// Each block has three warpgroups:
//
// - The movers (movers.cuh) fetch q, k and v by TMA, sum the gates and store the output.
// - The solver (solver.cuh) finds X and T of every other chunk, and sends them to the other block
//   too. So they are found once for 128 columns, and never pass through global memory.
// - The scanner (scanner.cuh) keeps the block's 64 columns of S, in registers on Hopper and in
// tensor
//   memory on Blackwell.
//
// Shared memory holds the rings between them (stages.cuh). The rings run on from one task to the
// next, so a block solves the first chunks of a task while it scans the last of the one before.
#include "cuda/runtime/occupancy.h"
#include "ops/gated_delta_rule/cuda/scan_plan.h"
#include "ops/gated_delta_rule/cuda/split.h"
#include "ops/gated_delta_rule/cuda/warpgroup/movers.cuh"
#include "ops/gated_delta_rule/cuda/warpgroup/scanner.cuh"
#include "ops/gated_delta_rule/cuda/warpgroup/solver.cuh"

namespace solkern::cuda::delta_warpgroups {
namespace {

enum Role { kScanner, kSolver, kMovers };
constexpr int kThreads = 3 * kWarpgroupThreads;
constexpr int kScannerRegisters = 232;
constexpr int kSolverRegisters = 192;
constexpr int kMoverRegisters = 80;

template <bool kHasOutput>
__global__ void __launch_bounds__(kThreads, 1)
    delta_warpgroup_scan(const __grid_constant__ Params p) {
  if (thread_index() == 0) {
    shared().set_up();
    prefetch_map(p.k_map);
    prefetch_map(p.q_map);
    prefetch_map(p.v_map);
  }
  Warpgroup::set_up(shared().groups);
  synchronise_cluster();
  follow_earlier_launch();

  const int role = warpgroup_index();
  if (role == kMovers) {
    shrink_registers<kMoverRegisters>();
    move_data<kHasOutput>(p);
  } else {
    Warpgroup group(shared().groups, role);
    if (role == kSolver) {
      grow_registers<kSolverRegisters>();
      Solver<kHasOutput>(p, group).run();
    } else {
      grow_registers<kScannerRegisters>();
      for_each_task(p, Scanner<kHasOutput>(p, group));
    }
    group.tear_down(shared().groups);
  }
  synchronise_cluster();  // The other block may still signal this one.
}

TensorMap map_of(const View<4>& view, const DeltaKernelParams& p, int64_t heads, int64_t columns) {
  const int64_t items = p.cu_seqlens.data != nullptr ? 1 : p.sequences;
  return MappedTensor(view.data, columns,
                      {{p.tokens, view.strides[1], kChunk},
                       {heads, view.strides[2]},
                       {items, view.strides[0]}})
      .encode();
}

// Tasks of one length are dealt out to as many pairs as run at once. Packed sequences differ in
// length, so there each task has its own block, which the GPU starts when another ends.
void launch_pass(const LaunchPlan& plan, Params& p) {
  const Kernel<Params> kernel{
      p.finds_maps ? delta_warpgroup_scan<false> : delta_warpgroup_scan<true>, kThreads,
      sizeof(Shared), kPair};
  int64_t blocks = p.tasks();
  p.task_count = static_cast<unsigned>(blocks);
  if (p.cu_seqlens.data == nullptr && blocks <= INT32_MAX)
    blocks = std::min(blocks, kPair * resident_clusters(plan.device(), kernel));
  plan.launch(kernel, blocks, p);
}

void launch(LaunchPlan& plan, const DeltaKernelParams& call) {
  Params p{call, {}, {}, {}, 0};
  if (plan.launches()) {
    p.q_map = map_of(p.q, p, p.key_heads, kKeySize);
    p.k_map = map_of(p.k, p, p.key_heads, kKeySize);
    p.v_map = map_of(p.v, p, p.value_heads, p.padded_value_size);
  }
  p.column_groups = p.padded_value_size / kColumns;
  launch_delta_passes(plan, p, kColumns, [&](DeltaKernelParams pass) {
    static_cast<DeltaKernelParams&>(p) = pass;
    launch_pass(plan, p);
  });
}

bool serves(const DeviceInfo& device, const DeltaKernelParams& p) {
  const int groups = (p.value_size + kColumns - 1) / kColumns;
  return has_warpgroups(device) && has_tokens_to_scan(device, p) && p.q.dtype == kType &&
         p.padded_key_size() == kKeySize && groups % kPair == 0;
}

const KernelRegistration kWarpgroupScan(delta_families,
                                        {.name = "warpgroup",
                                         .columns = kPair * kColumns,
                                         .serves = serves,
                                         .cost = [](const DeviceInfo&,
                                                    const DeltaKernelParams&) { return 0.0; },
                                         .launch = launch,
                                         .needs_rising_strides = true});

}  // namespace
}  // namespace solkern::cuda::delta_warpgroups
