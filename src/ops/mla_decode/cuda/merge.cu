// output = Σ outputs·2^(lses − lse), over the parts that shared a sequence.
//
// A thread takes four columns of one head, and every kLanes-th part. It asks for all its parts
// before it uses any, so a sequence of up to kLanes·kDepth parts is one trip to memory. With more
// lanes for the parts, a warp has fewer columns, and more blocks share the work of a small batch.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/elements.cuh"
#include "cuda/tile/softmax.cuh"
#include "cuda/tile/store.cuh"
#include "ops/mla_decode/cuda/kernels.h"

namespace solkern::cuda::mla {
namespace {

struct Shape {
  int lanes;
  int depth;
};
constexpr std::array<Shape, 3> kShapes = {{{1, 10}, {4, 10}, {8, 20}}};
const Setting kLanesSetting("mla_merge_lanes", {"1", "4", "8"});

struct MergeParams {
  Results results;
  PartialResults partial;
  const Span* spans;
  int parts;
  Divisor heads;
};

template <int kLanes, int kDepth>
__global__ void __launch_bounds__(kThreads, kDepth <= 10 ? 7 : 1)
    mla_merge(const __grid_constant__ MergeParams p) {
  constexpr int kAcross = kWarpSize / kLanes;
  const int item = blockIdx.x / kLanes / p.heads;
  const int head = blockIdx.x / kLanes % p.heads;
  const int own_part = lane_index() / kAcross;
  const int column =
      4 * (kAcross * (blockIdx.x % kLanes * kWarps + warp_index()) + lane_index() % kAcross);
  follow_earlier_launch();
  const Span span = p.spans != nullptr ? p.spans[item] : Span{0, p.parts};
  if (span.parts == 1) return;

  PartMerger merger;
  Run<4> mean = Run<4>::all(0);
#pragma unroll 1
  for (int first = 0; first < span.parts; first += kLanes * kDepth) {
    const int row = head * p.partial.slots + span.first_part + first + own_part;
    const int first_offset = p.spans != nullptr && first + own_part == 0 ? p.parts : 0;
    const float* lses = p.partial.lses + row;
    const float* outputs = p.partial.outputs + int64_t{row} * kLatentSize + column;
    float weights[kDepth];
    Run<4> parts[kDepth];
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int offset = i == 0 ? first_offset : i * kLanes;
      weights[i] = -kInfinity;
      if (i * kLanes >= span.parts - first - own_part) continue;
      weights[i] = lses[offset];
      parts[i] = Run<4>::load(outputs, DType::float32, offset * kLatentSize);
    }
    bool is_empty[kDepth];  // Its output was never written.
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) is_empty[i] = weights[i] == -kInfinity;
    const float kept = merger.add(weights);
    mean = map([&](float old) { return kept * old; }, mean);
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (is_empty[i]) continue;
      mean = map([&](float old, float added) { return old + weights[i] * added; }, mean, parts[i]);
    }
  }
  if constexpr (kLanes > 1) {
    const float share = merger.join_lanes<kAcross>();
    mean = map([&](float own) { return sum_over_lanes<kAcross>(share * own); }, mean);
  }

  // The four columns are two pairs that lie 8 apart, as in the fragments that they came from.
  const Results& to = p.results;
  uint2 pairs{pack(mean[0], mean[1], to.output.dtype), pack(mean[2], mean[3], to.output.dtype)};
  trade<1>(pairs.x, pairs.y);
  if (own_part != 0) return;
  store_global(
      address_of<uint16_t>(to.output, item, head) + (column & -kFragment) + traded_column(), pairs);
  if (column == 0 && to.lse.data != nullptr) {
    *address_of<float>(to.lse, item, head) = to.lse_unit * merger.lse();
  }
}

}  // namespace

void launch_merge(LaunchPlan& plan, const Params& params) {
  // More lanes, while one sequence may need them and all blocks still run at once.
  constexpr int64_t kBlocksOnMultiprocessor = 8;
  const int64_t rows = params.batch * params.heads;
  size_t shape = 0;
  while (shape + 1 < kShapes.size() &&
         params.parts.value() > kShapes.at(shape).lanes * kShapes.at(shape).depth &&
         rows * kShapes.at(shape + 1).lanes <=
             kBlocksOnMultiprocessor * plan.device().multiprocessors) {
    ++shape;
  }
  for_index<kShapes.size()>(plan.choose(kLanesSetting, shape), [&]<size_t kIndex>() {
    constexpr Shape kShape = kShapes[kIndex];
    plan.launch(Kernel<MergeParams>{mla_merge<kShape.lanes, kShape.depth>, kThreads},
                rows * kShape.lanes,
                {params.results, params.partial, params.spans, params.parts.value(),
                 Divisor(params.heads)});
  });
}

}  // namespace solkern::cuda::mla
