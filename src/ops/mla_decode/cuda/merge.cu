// output = Σ outputs·2^(lses − lse), over the parts that shared a sequence.
//
// A thread takes four columns of one head, and every kLanes-th part. It asks for all its parts
// before it uses any, so a sequence of up to kLanes·kDepth parts is one trip to memory. With more
// lanes for the parts, a warp has fewer columns, and more blocks share the work of a small batch.
// A large batch has few parts for each sequence, so there a thread asks for those of several heads.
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
  int heads;   // Of a block.
  int blocks;  // That a multiprocessor can hold at least.
};
constexpr std::array<Shape, 4> kShapes = {
    {{1, 10, 1, 7}, {4, 10, 1, 7}, {8, 20, 1, 1}, {1, 3, 4, 4}}};
constexpr size_t kSeveralHeads = 3;
const Setting kLanesSetting("mla_merge_lanes", {"1", "4", "8"});
const Setting kHeadsSetting("mla_merge_heads", {"1", "4"});

struct MergeParams {
  Results results;
  PartialResults partial;
  const Span* spans;
  int parts;
  Divisor head_groups;
};

// One thread's share of merging a head.
template <int kLanes, int kDepth>
class HeadMerge {
  static constexpr int kAcross = kWarpSize / kLanes;

 public:
  struct Parts {
    float lses[kDepth];
    Run<4> outputs[kDepth];
  };

  // The parts from `first` on, as many as the lanes take at once.
  static SOLKERN_DEVICE void load(Parts& parts, const MergeParams& p, const Span& span, int head,
                                  int first) {
    const int row = opaque(head * p.partial.slots + span.first_part + first + own_part());
    const int first_offset = p.spans != nullptr && first + own_part() == 0 ? p.parts : 0;
    const float* lses = p.partial.lses + row;
    const float* outputs = p.partial.outputs + int64_t{row} * kLatentSize + column();
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      const int offset = i == 0 ? first_offset : i * kLanes;
      parts.lses[i] = -kInfinity;
      if (i * kLanes >= span.parts - first - own_part()) continue;
      parts.lses[i] = lses[offset];
      parts.outputs[i] = Run<4>::load(outputs, DType::float32, offset * kLatentSize);
    }
  }

  SOLKERN_DEVICE void add(Parts& parts) {
    float(&weights)[kDepth] = parts.lses;  // Once the merger has had them.
    bool is_empty[kDepth];                 // Its output was never written.
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) is_empty[i] = weights[i] == -kInfinity;
    const float kept = merger_.add(weights);
    mean_ = map([&](float old) { return kept * old; }, mean_);
    SOLKERN_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (is_empty[i]) continue;
      mean_ = map([&](float old, float added) { return old + weights[i] * added; }, mean_,
                  parts.outputs[i]);
    }
  }

  SOLKERN_DEVICE void store(const Results& to, int item, int head) {
    if constexpr (kLanes > 1) {
      const float share = merger_.template join_lanes<kAcross>();
      mean_ = map([&](float own) { return sum_over_lanes<kAcross>(share * own); }, mean_);
    }
    // The four columns are two pairs that lie 8 apart, as in the fragments that they came from.
    uint2 pairs{pack(mean_[0], mean_[1], to.output.dtype),
                pack(mean_[2], mean_[3], to.output.dtype)};
    trade<1>(pairs.x, pairs.y);
    if (own_part() != 0) return;
    store_global(
        address_of<uint16_t>(to.output, item, head) + (column() & -kFragment) + traded_column(),
        pairs);
    if (column() == 0 && to.lse.data != nullptr) {
      *address_of<float>(to.lse, item, head) = to.lse_unit * merger_.lse();
    }
  }

 private:
  static SOLKERN_DEVICE int own_part() { return lane_index() / kAcross; }
  static SOLKERN_DEVICE int column() {
    return 4 * (kAcross * (blockIdx.x % kLanes * kWarps + warp_index()) + lane_index() % kAcross);
  }

  PartMerger merger_;
  Run<4> mean_ = Run<4>::all(0);
};

template <int kLanes, int kDepth, int kCount, int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks)
    mla_merge(const __grid_constant__ MergeParams p) {
  const int item = blockIdx.x / kLanes / p.head_groups;
  const int first_head = blockIdx.x / kLanes % p.head_groups * kCount;
  follow_earlier_launch();
  const Span span = p.spans != nullptr ? p.spans[item] : Span{0, p.parts};
  if (span.parts == 1) return;

  using Merge = HeadMerge<kLanes, kDepth>;
  Merge heads[kCount];
#pragma unroll 1
  for (int first = 0; first < span.parts; first += kLanes * kDepth) {
    typename Merge::Parts parts[kCount];
    SOLKERN_UNROLL
    for (int i = 0; i < kCount; ++i) Merge::load(parts[i], p, span, first_head + i, first);
    SOLKERN_UNROLL
    for (int i = 0; i < kCount; ++i) heads[i].add(parts[i]);
  }
  SOLKERN_UNROLL
  for (int i = 0; i < kCount; ++i) heads[i].store(p.results, item, first_head + i);
}

// More lanes, while one sequence may need them and all blocks still run at once. Several heads, if
// the blocks would take many turns, each of which is two trips to memory.
size_t choose_shape(const LaunchPlan& plan, const Params& params) {
  constexpr int64_t kBlocksOnMultiprocessor = 8;
  const int64_t at_once = kBlocksOnMultiprocessor * plan.device().multiprocessors;
  const int64_t rows = params.batch * params.heads;
  size_t shape = 0;
  while (shape + 1 < kSeveralHeads &&
         params.parts.value() > kShapes.at(shape).lanes * kShapes.at(shape).depth &&
         rows * kShapes.at(shape + 1).lanes <= at_once) {
    ++shape;
  }
  shape = plan.choose(kLanesSetting, shape);
  constexpr int kCount = kShapes[kSeveralHeads].heads;
  if (shape > 0 || params.heads % kCount != 0 || rows <= at_once) return shape;
  return plan.choose(kHeadsSetting, rows >= kCount * at_once ? 1 : 0) == 1 ? kSeveralHeads : shape;
}

}  // namespace

void divide_into_parts(LaunchPlan& plan, Params& params, int64_t parts, bool has_spans) {
  params.parts = Divisor(parts);
  if (has_spans) params.spans = plan.take<Span>(params.batch);
  if (parts == 1) return;
  const int64_t slots = has_spans ? 2 * parts : parts;
  params.partial = {plan.take<float>(params.heads * slots, kLatentSize),
                    plan.take<float>(params.heads * slots), static_cast<int>(slots)};
}

void launch_merge(LaunchPlan& plan, const Params& params) {
  for_index<kShapes.size()>(choose_shape(plan, params), [&]<size_t kIndex>() {
    constexpr Shape kShape = kShapes[kIndex];
    const int64_t head_groups = params.heads / kShape.heads;
    plan.launch(
        Kernel<MergeParams>{mla_merge<kShape.lanes, kShape.depth, kShape.heads, kShape.blocks>,
                            kThreads},
        params.batch * head_groups * kShape.lanes,
        {params.results, params.partial, params.spans, params.parts.value(), Divisor(head_groups)});
  });
}

}  // namespace solkern::cuda::mla
