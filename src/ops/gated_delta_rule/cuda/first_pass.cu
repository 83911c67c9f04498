// Prepares all chunks side by side, for the scan that follows. prepare.cuh has the formulas.
//
// A block takes one chunk and key head, and one, two or four of that key head's value heads.
#include "core/arithmetic.h"
#include "ops/gated_delta_rule/cuda/prepare.cuh"

namespace solkern::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kMostHeads = 4;

const Setting kHeadsInBlock("delta_heads", {"1", "2", "4"}, Bits::same);

struct Params : DeltaKernelParams {
  int heads_in_group;  // The value heads that share a key head.
  int heads_in_block;
  unsigned blocks_in_group;
};

template <int kKeySize>
struct Shared {
  SwizzledTile<kChunk, kKeySize> q;
  SwizzledTile<kChunk, kKeySize> k;
  PrepareScratch<kMostHeads> scratch;
};

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(kThreads, 4) delta_first_pass(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const unsigned group = blockIdx.x / p.blocks_in_group;
  const unsigned key_head = group % p.key_heads;
  const DeltaSequence sequence = DeltaSequence::of_chunk(p, group / p.key_heads);
  const int64_t chunk = group / p.key_heads - sequence.first_chunk;
  if (sequence.length <= 1 || chunk < 0 || sequence.tokens_in(chunk) <= 0) return;

  auto& shared = shared_memory<Shared<kKeySize>>();
  shared.k.template fetch<kThreads>(sequence.rows(p.k, chunk, key_head));
  shared.q.template fetch<kThreads>(sequence.rows(p.q, chunk, key_head));
  commit_copies();

  const int first = blockIdx.x % p.blocks_in_group * p.heads_in_block;
  const auto head = [&](int n) { return p.variant.value_head_of(key_head, first + n); };
  const PreparedHeads heads{.first = &sequence.prepared(p, chunk, head(0)),
                            .stride = head(1) - head(0),
                            .count = min(p.heads_in_block, p.heads_in_group - first)};
  if (const int warp = uniform_warp_index(); warp < heads.count) {
    shared.scratch.heads[warp].load_gates(p, sequence, chunk, head(warp));
  }
  wait_for_copies<0>();
  __syncthreads();
  ChunkPreparation<kType, kKeySize, kMostHeads>(p, shared.q, shared.k, shared.scratch, heads)
      .run(kWarps, sequence.tokens_in(chunk));
}

// Heads in one block share their products, and heads in different blocks run side by side. So: the
// fewest that leave each block a multiprocessor of its own.
int choose_heads_in_block(const LaunchPlan& plan, int64_t groups, int heads_in_group) {
  size_t option = 0;
  while ((1 << option) < kMostHeads &&
         groups * ceil_div(heads_in_group, 1 << option) > plan.device().multiprocessors) {
    ++option;
  }
  return 1 << plan.choose(kHeadsInBlock, option);
}

}  // namespace

PreparedChunk* launch_delta_first_pass(LaunchPlan& plan, const DeltaKernelParams& call) {
  const int64_t chunks = call.cu_seqlens.data != nullptr ? call.tokens / kChunk + call.sequences
                                                         : call.sequences * call.chunks_in_sequence;
  const int64_t groups = chunks * call.key_heads;
  const auto heads_in_group = static_cast<int>(call.value_heads / call.key_heads);
  const int heads_in_block = choose_heads_in_block(plan, groups, heads_in_group);
  Params p{call, heads_in_group, heads_in_block,
           static_cast<unsigned>(ceil_div(heads_in_group, heads_in_block))};
  p.prepared = plan.take<PreparedChunk>(chunks, p.value_heads);
  for_type_and_depth(p.q.dtype, p.padded_key_size(), [&]<DType kType, int kKeySize>() {
    const Kernel<Params> kernel{delta_first_pass<kType, kKeySize>, kThreads,
                                sizeof(Shared<kKeySize>)};
    plan.launch(kernel, groups * p.blocks_in_group, p);
  });
  return p.prepared;
}

}  // namespace solkern::cuda
