// Long sequences are split into segments that run side by side. A segment maps its first state to
// its last as h ← m·h + S, where m is its whole decay and S, its summary, is its last state if the
// first were zero. Here those maps are chained, with a thread for every four elements of a state.
#include <bit>

#include "core/arithmetic.h"
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/float_pairs.cuh"
#include "ops/ssd_scan/cuda/parts.cuh"

namespace solkern::cuda {
namespace scan {
namespace {

constexpr int kChainThreads = 128;
constexpr int kRun = 4;
constexpr int kSegmentsAtOnce = 16;  // Their summaries come in one trip to memory.

const Setting kSplitSetting("ssd_split", {"off", "on"});

struct ChainParams : SsdScanCall {
  Divisor blocks_in_state;
  Divisor runs_in_row;
  // Blocks look at every `step`th place. No split sequence has fewer, so each is met.
  unsigned step;
};

SOLKERN_DEVICE Run<kRun> initial_state(const SsdScanCall& p, bool reads, int64_t slot,
                                       unsigned head, int row, int column) {
  RawFloat raw[kRun];
  SOLKERN_UNROLL
  for (int i = 0; i < kRun; ++i) {
    raw[i] = RawFloat::load_if(reads && row < p.head_size && column + i < p.state_size,
                               p.initial_state, slot, head, row, column + i);
  }
  return {{raw[0].value(), raw[1].value(), raw[2].value(), raw[3].value()}};
}

// The first segment too gets its state from here, since the last may overwrite the initial state.
__global__ void __launch_bounds__(kChainThreads, 4)
    ssd_chain(const __grid_constant__ ChainParams p) {
  follow_earlier_launch();
  unsigned index = blockIdx.x;
  unsigned row = kChainThreads * p.blocks_in_state.take_remainder(index) + threadIdx.x;
  const int column = kRun * p.runs_in_row.take_remainder(row);
  const unsigned head = p.heads.take_remainder(index);
  const ScanSegment segment = ScanSegment::of_place(p, index * p.step);
  if (!segment.exists() || !segment.is_split() || segment.index >= p.step) return;
  const SequenceSlots slots = segment.slots(p.pool);
  if (!slots.is_computed()) return;

  const View<4>& states = p.split.states;
  const auto offset = [&](unsigned i) {
    return offset_of(states, segment.first_place + i, head, row) + column;
  };
  Run<kRun> state =
      initial_state(p, segment.opens && slots.reads(p.pool), slots.source(), head, row, column);
  for (unsigned first = 0; first < segment.count; first += kSegmentsAtOnce) {
    const auto is_summed = [&](unsigned i) { return first + i + 1 < segment.count; };
    RawRun<kRun> summaries[kSegmentsAtOnce];
    SOLKERN_UNROLL
    for (int i = 0; i < kSegmentsAtOnce; ++i) {
      summaries[i] =
          RawRun<kRun>::load_if(is_summed(i), states.data, DType::float32, offset(first + i));
    }
    const unsigned own = lane_index();
    const float log_decay =
        is_summed(own) ? log_decay_of(p, segment.first_place + first + own, head) : 0;
    // m itself may pass float32's range where m·h does not, so it is applied as √m twice.
    const float own_root = exp2(clamp_keeping_nan(log_decay / 2, -kInfinity, 127));
    SOLKERN_UNROLL
    for (int i = 0; i < kSegmentsAtOnce; ++i) {
      if (first + i < segment.count) state.store(states.data, DType::float32, offset(first + i));
      const float root = __shfl_sync(kAllLanes, own_root, i);
      state = map([&](float h, float summary) { return fmaf(h * root, root, summary); }, state,
                  summaries[i].value());
    }
  }
}

// Summing up costs about half as much as the scan, and a batch that fills the GPU anyway gains
// nothing for it. So segments are about as long as it takes a usual batch to fill the GPU.
SplitRule split_rule(int64_t side_by_side) {
  constexpr int64_t kChunksInBatch = 128;
  constexpr int64_t kLeastChunks = 8;
  const int64_t most = std::max<int64_t>(side_by_side, 1);
  const auto chunks = static_cast<uint64_t>(std::max(kChunksInBatch / most, kLeastChunks));
  return {.most_segments = static_cast<int>(most),
          .fewest_segments = 3,
          .log2_least_chunks = static_cast<int>(std::bit_width(chunks)) - 1};
}

}  // namespace
}  // namespace scan

ScanSplit plan_split(LaunchPlan& plan, const SsdScanCall& call, int64_t side_by_side) {
  using namespace scan;
  SplitRule rule = split_rule(side_by_side);
  if (rule.segments_of(call.tokens) > 1 && plan.choose(kSplitSetting, 1) == 0) rule = {};
  Segmentation all(rule, call.sequences, call.tokens, call.cu_seqlens.data != nullptr);
  if (all.places == 0) return {.segmentation = all};

  ScanSplit split;
  if (call.seq_idx.data != nullptr) {
    // A run of short parts comes before a long part, or last.
    all.places = call.batch * (call.tokens / rule.least_tokens());
    all.numbers = all.places + all.places / rule.fewest_segments + call.sequences;
    split.by_number = plan.take<ScanSegment>(all.numbers);
    split.by_place = plan.take<ScanSegment>(all.places);
  }
  split.segmentation = all;
  split.states =
      plan.take(DType::float32, {all.places, call.heads.value(),
                                 int64_t{SsdScanCall::kColumns} * call.panels_in_head.value(),
                                 call.padded_state_size()});
  split.log_decays = plan.take<float>(all.places, call.heads.value());
  if (call.seq_idx.data != nullptr) {
    SsdScanCall listing = call;
    listing.split = split;
    plan.launch(Kernel<SsdScanCall>{ssd_list_parts, kListThreads}, 1, listing);
  }
  return split;
}

void chain_segments(const LaunchPlan& plan, const SsdScanCall& call) {
  using namespace scan;
  const Segmentation& all = call.split.segmentation;
  const bool is_even = !all.follows_starts && call.split.by_place == nullptr;
  const int step = is_even ? all.in_sequence.value() : all.rule.fewest_segments;
  const int runs_in_row = call.padded_state_size() / kRun;
  const int blocks_in_state =
      SsdScanCall::kColumns * call.panels_in_head.value() * runs_in_row / kChainThreads;
  plan.launch(Kernel<ChainParams>{ssd_chain, kChainThreads},
              ceil_div(all.places, step) * call.heads.value() * blocks_in_state,
              {call, Divisor(blocks_in_state), Divisor(runs_in_row), static_cast<unsigned>(step)});
}

}  // namespace solkern::cuda
