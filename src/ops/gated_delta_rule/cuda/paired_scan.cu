// The scan for blocks of 32 value columns, which fills the GPU when there are few heads.
// chunk_steps.cuh has the formulas.
//
// Two warps share each 16 columns, so that a block uses all four tensor cores. The state warp keeps
// S and U in registers, and does only what the next chunk waits for: K·S, the substitution and the
// update. The output warp keeps O: it does Q·S and the scores' products, stores the output and
// fetches. The rounded state and each block of U go from one to the other through shared memory.
#include "cuda/ptx/named_barrier.cuh"
#include "ops/gated_delta_rule/cuda/chunk_steps.cuh"
#include "ops/gated_delta_rule/cuda/pipeline.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kColumns = 32;
constexpr int kPairs = kColumns / kFragment;
constexpr int kThreads = 2 * kPairs * kWarpSize;
constexpr int kProductsInStateWarp = 252;  // For a chunk, with 128 key columns.
constexpr int kFirstBlockBarrier = 1;      // Each block of U has a named barrier, from this one on.

// A left operand in shared memory, in the order in which mma wants its registers.
struct StoredOperand {
  SOLKERN_DEVICE void store(const Fragment& a) {
    words[lane_index()] = {a.squares[0][0], a.squares[1][0], a.squares[0][1], a.squares[1][1]};
  }

  SOLKERN_DEVICE Fragment load() const {
    const uint4 r = load_shared(words[lane_index()]);
    return {{{r.x, r.z}, {r.y, r.w}}};
  }

  uint4 words[kWarpSize];
};

// What a state warp hands to its output warp.
template <int kKeySize>
struct Exchange {
  StoredOperand state[kKeySize / kFragment];
  StoredOperand u_high[kBlocksInChunk];
  StoredOperand u_low[kBlocksInChunk];
  float2 state_unit[kWarpSize];
  float2 non_finite[kWarpSize];
};

template <DType kType, int kKeySize>
using Pipeline = ChunkPipeline<kType, kKeySize, kColumns, 1, Exchange<kKeySize>[kPairs]>;

SOLKERN_DEVICE int pair_index() { return warp_index() % kPairs; }

template <DType kType, int kKeySize>
class PairedScan {
 public:
  SOLKERN_DEVICE PairedScan(const Params& p, const DeltaTask& task,
                            const Pipeline<kType, kKeySize>& pipeline, DeltaState<kKeySize>& sums,
                            bool is_state_warp)
      : p_(p),
        task_(task),
        pipeline_(pipeline),
        exchange_(pipeline.extra()[pair_index()]),
        sums_(sums),
        state_(sums),
        is_state_warp_(is_state_warp) {}

  SOLKERN_DEVICE void run() {
    for (int chunk = 0; chunk < pipeline_.chunks(); ++chunk) {
      if (is_state_warp_ && pipeline_.has_state(chunk)) publish_state();
      pipeline_.begin_first_phase(chunk);
      TokenTile product;
      if (pipeline_.has_state(chunk) && (is_state_warp_ || !p_.finds_maps))
        product = state_times(is_state_warp_ ? pipeline_.k(chunk) : pipeline_.q());
      const ChunkValues values = pipeline_.load_values(pair_index());

      const PreparedChunk& prepared = pipeline_.begin_second_phase(chunk);
      if (is_state_warp_) {
        advance_state(chunk, prepared, product, values);
        sums_.store_checkpoint(p_, task_, opaque(chunk), state_.unit());
      } else if (!p_.finds_maps) {
        produce_output(chunk, prepared, product);
      }
    }
    state_.finish();
  }

 private:
  using State = ScanState<kType, kKeySize>;

  SOLKERN_DEVICE void publish_state() const {
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      exchange_.state[key / kFragment].store(state_.operand(key));
    }
    if constexpr (State::kIsScaled)
      exchange_.state_unit[lane_index()] = {state_.unit()[0], state_.unit()[1]};
  }

  // (K·S)ᵀ or (Q·S)ᵀ
  SOLKERN_DEVICE TokenTile state_times(const SwizzledTile<kChunk, kKeySize>& rows) const {
    TokenTile product;
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      const Operand<kFragment, kFragment> s = {{{exchange_.state[key / kFragment].load()}}};
      add_product<kType, kFragment>(product, s, from(rows, 0, key));
    }
    if constexpr (State::kIsScaled) {
      const float2 unit = exchange_.state_unit[lane_index()];
      product.scale_rows({unit.x, unit.y});
    }
    return product;
  }

  // The state is updated even after the last chunk: those products fill the substitution's waits,
  // which a branch around them would prevent in every chunk.
  SOLKERN_DEVICE void advance_state(int chunk, const PreparedChunk& prepared,
                                    const TokenTile& recalled, const ChunkValues& values) {
    const int tokens = task_.sequence.tokens_in(chunk);
    NonFiniteTokens non_finite;
    const auto publish = [&](int block, const HighLow& u) {
      if (p_.finds_maps) return;
      exchange_.u_high[block].store(u.high);
      exchange_.u_low[block].store(u.low);
      if (kFragment * (block + 1) >= tokens)
        exchange_.non_finite[lane_index()] = {non_finite.earliest[0], non_finite.earliest[1]};
      arrive_at_barrier<kThreads>(kFirstBlockBarrier + block);
    };
    solve_and_update(state_, recalled, values, pipeline_.k(chunk), prepared, tokens, true,
                     non_finite, publish);
  }

  SOLKERN_DEVICE void produce_output(int chunk, const PreparedChunk& prepared,
                                     const TokenTile& read) const {
    ChunkOutput output(read, prepared);
    SOLKERN_UNROLL
    for (int block = 0; block < kBlocksInChunk; ++block) {
      sync_at_barrier<kThreads>(kFirstBlockBarrier + block);
      output.add(block, {exchange_.u_high[block].load(), exchange_.u_low[block].load()});
      if (kFragment * (block + 1) >= task_.sequence.tokens_in(chunk)) break;
    }
    const float2 non_finite = exchange_.non_finite[lane_index()];
    output.store<kType>(p_, task_, opaque(chunk), {{non_finite.x, non_finite.y}});
  }

  const Params& p_;
  const DeltaTask& task_;
  const Pipeline<kType, kKeySize>& pipeline_;
  Exchange<kKeySize>& exchange_;
  DeltaState<kKeySize>& sums_;
  State state_;
  bool is_state_warp_;
};

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(kThreads, 1) delta_paired_scan(const __grid_constant__ Params p) {
  Pipeline<kType, kKeySize>::wait_for_inputs(p);
  const auto task = DeltaTask::of_segment(p, blockIdx.x, kColumns, pair_index());
  const Pipeline<kType, kKeySize> pipeline(p, task, 1);
  const bool is_state_warp = uniform_warp_index() >= kPairs;
  const bool has_chunks = pipeline.start();
  if (!has_chunks && !is_state_warp) return;
  if (!task.is_computed) return task.answer_without_state(p);
  DeltaState<kKeySize> state;
  if (is_state_warp) state.load(p, task);
  if (has_chunks) {
    PairedScan<kType, kKeySize>(p, task, pipeline, state, is_state_warp).run();
  } else if (task.sequence.length == 1) {  // Packed, it gets the bits that it would alone.
    state.step(p, task, StepToken<kType, kKeySize>(p, task, 0));
  }
  if (is_state_warp) state.store_last(p, task);
}

double cost(const DeviceInfo& device, const Params& p) {
  return delta_scan_cost(device, p, kColumns, kProductsInStateWarp);
}

void launch(LaunchPlan& plan, const Params& p) {
  for_type_and_depth(p.q.dtype, p.padded_key_size(), [&]<DType kType, int kKeySize>() {
    launch_delta_scan(
        plan, p,
        Pipeline<kType, kKeySize>::describe(delta_paired_scan<kType, kKeySize>, kThreads, 1));
  });
}

const KernelRegistration kPairedScan(delta_kernels, {.name = "32",
                                                     .columns = kColumns,
                                                     .serves = has_tokens_to_scan,
                                                     .cost = cost,
                                                     .launch = launch});

}  // namespace
}  // namespace solkern::cuda
