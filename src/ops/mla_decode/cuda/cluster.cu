// For few tokens, on sm_90 and later: a cluster takes a whole sequence, so one launch is enough.
//
// Each block attends to an eighth of the tokens and leaves its result in shared memory. It then
// merges an eighth of the columns from all blocks, in the order of their ranks.
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/cluster.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "ops/mla_decode/cuda/attend.cuh"

namespace solkern::cuda {
namespace {

using namespace mla;
using Columns = Accumulator<kHeads, kFragment>;
constexpr MlaTile kTile = kMlaTiles[0];
static_assert(kMlaBlocksInCluster * kFragment == kOwnLatent);

// It takes the place of the tiles.
struct BlockResult {
  struct alignas(16) Lse {
    Heads values;
  };

  StoredFragments<Columns> output[kWarps][kMlaBlocksInCluster];
  StoredFragments<Lse> lse;
};

// Returns the merged LSE.
[[maybe_unused]] SOLKERN_DEVICE Heads merge(const BlockResult& result, int rank, Columns& merged) {
  Heads lses[kMlaBlocksInCluster];
  Heads largest = Heads::all(kLowest);
  SOLKERN_UNROLL
  for (int block = 0; block < kMlaBlocksInCluster; ++block) {
    lses[block] = result.lse.load(block).values;
    largest = Heads::make([&](int slot) { return fmaxf(largest[slot], lses[block][slot]); });
  }
  Heads totals = Heads::all(0);
  SOLKERN_UNROLL
  for (int block = 0; block < kMlaBlocksInCluster; ++block) {
    const Heads weights =
        Heads::make([&](int slot) { return exp2(lses[block][slot] - largest[slot]); });
    Columns output = result.output[warp_index()][rank].load(block);
    output.scale_rows(weights);
    merged += output;
    totals = Heads::make([&](int slot) { return totals[slot] + weights[slot]; });
  }
  merged.scale_rows(Heads::make([&](int slot) { return normaliser(totals[slot]); }));
  return Heads::make([&](int slot) { return largest[slot] + log2(totals[slot]); });
}

template <DType kType>
SOLKERN_DEVICE void attend_and_merge(const Params& p) {
  const int rank = blockIdx.x % kMlaBlocksInCluster;
  const int first_head = blockIdx.x / kMlaBlocksInCluster % p.head_groups * kHeads;
  const int item = blockIdx.x / kMlaBlocksInCluster / p.head_groups;
  const Sequence sequence = Sequence::read(p, item);
  const int tiles = (sequence.tokens + kTile.tokens - 1) / kTile.tokens;
  Attention<kType, kTile.tokens, kTile.stages> attention(p, first_head);
  attention.attend({item, sequence, tiles * rank / kMlaBlocksInCluster,
                    tiles * (rank + 1) / kMlaBlocksInCluster});

  auto& result = shared_memory<BlockResult>();
  const Heads own_lse = attention.normalise(sequence.is_valid);
  if (warp_index() == 0) result.lse.store({own_lse});
  SOLKERN_UNROLL
  for (int block = 0; block < kMlaBlocksInCluster; ++block)
    result.output[warp_index()][block].store(attention.output().block(0, block * kFragment));
  synchronise_cluster();

  Columns merged;
  const Heads lse = merge(result, rank, merged);
  const Destination to{p.results, item, first_head, p.heads - first_head};
  store_rows(narrow<kType>(merged), to.own_columns() + rank * kFragment, to.stride(), to.heads);
  if (rank == 0) to.store_lse(lse);
  synchronise_cluster();  // Others may still read this block's memory.
}

template <DType kType>
__global__ void __launch_bounds__(kMlaThreads, 2)
    mla_attend_in_cluster(const __grid_constant__ Params p) {
  follow_earlier_launch();
  if constexpr (kIsHopperOrLater) attend_and_merge<kType>(p);
}

}  // namespace

Kernel<Params> mla_cluster_kernel(DType dtype) {
  return for_16_bit_type(dtype, []<DType kType>() {
    constexpr size_t kBytes =
        std::max(sizeof(Shared<kTile.tokens, kTile.stages>), sizeof(BlockResult));
    return Kernel<Params>{mla_attend_in_cluster<kType>, kMlaThreads, kBytes, kMlaBlocksInCluster};
  });
}

}  // namespace solkern::cuda
