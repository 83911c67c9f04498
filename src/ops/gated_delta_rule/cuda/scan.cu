// The scan for blocks of 64 or 128 value columns. chunk_steps.cuh has the formulas.
//
// A block takes its columns of one sequence and head from chunk to chunk. Each warp keeps 16
// columns of S, U and O in registers. Warps share only what they read: q, k, v and the prepared
// chunk.
#include "ops/gated_delta_rule/cuda/chunk_steps.cuh"
#include "ops/gated_delta_rule/cuda/pipeline.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kPanelColumns = 64;
constexpr int kPanelThreads = kPanelColumns / kFragment * kWarpSize;
constexpr int kProductsInWarp = 376;  // For a chunk, with 128 key columns.

struct NoExtraMemory {};

template <DType kType, int kKeySize>
using Pipeline = ChunkPipeline<kType, kKeySize, kPanelColumns, 2, NoExtraMemory>;

template <DType kType, int kKeySize>
SOLKERN_DEVICE void scan(const Params& p, const DeltaTask& task,
                         const Pipeline<kType, kKeySize>& pipeline, DeltaState<kKeySize>& sums) {
  ScanState<kType, kKeySize> state(sums);
  for (int chunk = 0; chunk < pipeline.chunks(); ++chunk) {
    pipeline.begin_first_phase(chunk);
    TokenTile recalled;  // (K·S)ᵀ
    TokenTile read;      // (Q·S)ᵀ
    if (pipeline.has_state(chunk)) {
      const auto multiply = [&](bool has_output) {
        SOLKERN_UNROLL
        for (int key = 0; key < kKeySize; key += kFragment) {
          const Operand<kFragment, kFragment> s = {{{state.operand(key)}}};
          add_product<kType, kFragment>(recalled, s, from(pipeline.k(chunk), 0, key));
          if (has_output) add_product<kType, kFragment>(read, s, from(pipeline.q(), 0, key));
        }
      };
      p.finds_maps ? multiply(false) : multiply(true);  // Keeps the branch out of the products.
      if constexpr (state.kIsScaled) {
        recalled.scale_rows(state.unit());
        read.scale_rows(state.unit());
      }
    }
    const ChunkValues values = pipeline.load_values(warp_index());

    const PreparedChunk& prepared = pipeline.begin_second_phase(chunk);
    const bool updates_state = chunk + 1 < pipeline.chunks() || p.keeps_last_state();
    ChunkOutput output(read, prepared);
    NonFiniteTokens non_finite;
    solve_and_update(state, recalled, values, pipeline.k(chunk), prepared,
                     task.sequence.tokens_in(chunk), updates_state, non_finite,
                     [&](int block, const HighLow& u) {
                       if (!p.finds_maps) output.add(block, u);
                     });
    if (p.finds_maps) continue;
    output.store<kType>(p, task, opaque(chunk), non_finite);
    sums.store_checkpoint(p, task, opaque(chunk), state.unit());
  }
  state.finish();
}

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(2 * kPanelThreads, 1)
    delta_scan(const __grid_constant__ Params p) {
  Pipeline<kType, kKeySize>::wait_for_inputs(p);
  const auto panels = static_cast<int>(blockDim.x / kPanelThreads);
  const auto task = DeltaTask::of_segment(p, blockIdx.x, panels * kPanelColumns, warp_index());
  const Pipeline<kType, kKeySize> pipeline(p, task, panels);
  const bool has_chunks = pipeline.start();
  if (!task.is_computed) return task.answer_without_state(p);
  DeltaState<kKeySize> state;
  state.load(p, task);
  if (has_chunks) {
    scan<kType>(p, task, pipeline, state);
  } else if (task.sequence.length == 1) {  // Packed, it gets the bits that it would alone.
    state.step(p, task, StepToken<kType, kKeySize>(p, task, 0));
  }
  state.store_last(p, task);
}

DeltaScan describe(const Params& p, int panels) {
  return for_type_and_depth(p.q.dtype, p.padded_key_size(), [&]<DType kType, int kKeySize>() {
    return Pipeline<kType, kKeySize>::describe(delta_scan<kType, kKeySize>, panels * kPanelThreads,
                                               panels);
  });
}

// Each tensor core serves one warp of each panel.
template <int kPanels>
DeltaKernelEntry entry(std::string_view name) {
  return {.name = name,
          .columns = kPanels * kPanelColumns,
          .serves = has_tokens_to_scan,
          .cost =
              [](const DeviceInfo& device, const Params& p) {
                return delta_scan_cost(device, p, kPanels * kPanelColumns,
                                       kPanels * kProductsInWarp);
              },
          .launch = [](LaunchPlan& plan,
                       const Params& p) { launch_delta_scan(plan, p, describe(p, kPanels)); }};
}

const KernelRegistration kOnePanel(delta_kernels, entry<1>("64"));
const KernelRegistration kTwoPanels(delta_kernels, entry<2>("128"));

}  // namespace
}  // namespace solkern::cuda
