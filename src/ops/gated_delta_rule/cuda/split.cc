#include "ops/gated_delta_rule/cuda/split.h"

#include "core/arithmetic.h"

namespace solkern::cuda {
namespace {

// The fewest tokens in a segment.
const Setting kSegment("delta_segment", {"64", "1024", "off"});

}  // namespace

// A split nearly doubles the products, and is made in a large batch too. So it is kept for heads
// that would leave most of the GPU idle.
Segmentation choose_delta_segments(const LaunchPlan& plan, const DeltaKernelParams& p) {
  constexpr int64_t kColumnsInBlock = 64;
  constexpr int64_t kLeastGain = 6;
  constexpr int64_t kLongestChain = 32;
  constexpr std::array kLog2Chunks = {0, 4};
  const int64_t side_by_side =
      plan.device().multiprocessors / (p.value_heads * ceil_div(p.value_size, kColumnsInBlock));
  SplitRule rule{.fewest_segments = 4};
  if (side_by_side >= kLeastGain) {
    if (const size_t option = plan.choose(kSegment, 1); option < kLog2Chunks.size()) {
      rule.most_segments = static_cast<int>(std::min(side_by_side, kLongestChain));
      rule.log2_least_chunks = kLog2Chunks.at(option);
    }
  }
  return {rule, p.sequences, p.tokens, p.cu_seqlens.data != nullptr};
}

void launch_delta_passes(LaunchPlan& plan, DeltaKernelParams p, int columns,
                         FunctionRef<void(const DeltaKernelParams&)> scan) {
  if (p.may_split()) {
    const auto groups = static_cast<unsigned>(ceil_div(p.padded_key_size(), columns));
    p.segment_state_rows = p.padded_value_size + static_cast<int>(groups) * columns;
    p.segment_states = plan.take(DType::float32, {p.segmentation.places, p.value_heads,
                                                  p.segment_state_rows, p.padded_key_size()});
    DeltaKernelParams maps = p;
    maps.finds_maps = true;
    maps.column_groups += groups;
    maps.pool.most_checkpoints = 0;
    scan(maps);
    launch_delta_chain(plan, p);
  }
  scan(p);
}

}  // namespace solkern::cuda
