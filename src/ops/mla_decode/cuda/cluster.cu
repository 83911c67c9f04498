// For few tokens, on sm_90 and later: a cluster takes a whole sequence, so one launch is enough.
//
// Each block attends to an eighth of the tokens and leaves its result in shared memory. It then
// merges an eighth of the columns from all blocks, in the order of their ranks.
#include "cuda/ptx/cluster.cuh"
#include "cuda/runtime/occupancy.h"
#include "ops/mla_decode/cuda/attend.cuh"

namespace solkern::cuda::mla {
namespace {

constexpr int kBlocksInCluster = kOwnLatent / kFragment;
constexpr int kBlocksOnMultiprocessor = 2;
constexpr int kTokens = 32;
template <DType kType>
using ClusterAttention = Attention<kType, kTokens, 2>;

// It takes the place of the tiles.
struct SharedResult {
  struct alignas(16) Lse {
    Heads values;
  };

  StoredFragments<FloatFragment> output[kWarps][kBlocksInCluster];
  StoredFragments<Lse> lse;
};

// Returns the merged LSE.
[[maybe_unused]] SOLKERN_DEVICE Heads merge(const SharedResult& results, int rank,
                                            FloatFragment& merged) {
  float weights[Heads::kCount][kBlocksInCluster];
  FloatFragment outputs[kBlocksInCluster];
  SOLKERN_UNROLL
  for (int block = 0; block < kBlocksInCluster; ++block) {
    const Heads lse = results.lse.load(block).values;
    weights[0][block] = lse[0], weights[1][block] = lse[1];
    outputs[block] = results.output[warp_index()][rank].load(block);
  }
  const Heads lse = Heads::make([&](int slot) {
    PartMerger merger;
    merger.add(weights[slot]);
    return merger.lse();
  });
  SOLKERN_UNROLL
  for (int block = 0; block < kBlocksInCluster; ++block) {
    merged.for_each(
        [&](float& sum, Place at) { sum += weights[at.slot][block] * outputs[block][at]; });
  }
  return lse;
}

template <DType kType>
SOLKERN_DEVICE void attend_and_merge(const Params& p) {
  const int rank = blockIdx.x % kBlocksInCluster;
  const int first_head = blockIdx.x / kBlocksInCluster % p.head_groups * kHeads;
  const int item = blockIdx.x / kBlocksInCluster / p.head_groups;
  const RawSequence entries = RawSequence::load(p, item);
  prefetch_page_table(p);
  const Sequence sequence = entries.checked(p);
  const int tiles = sequence.tiles<kTokens>();
  const Piece piece{item, sequence, tiles * rank / kBlocksInCluster,
                    tiles * (rank + 1) / kBlocksInCluster};
  const BlockResult own = ClusterAttention<kType>(p, piece, first_head).template attend<false>()[0];

  auto& results = shared_memory<SharedResult>();
  if (warp_index() == 0) results.lse.store({own.lse});
  SOLKERN_UNROLL
  for (int block = 0; block < kBlocksInCluster; ++block) {
    results.output[warp_index()][block].store(own.output.block(0, block * kFragment));
  }
  synchronise_cluster();

  WarpResult<kFragment> merged{.first_column = own.first_column + rank * kFragment,
                               .writes_lse = own.writes_lse && rank == 0};
  merged.lse = merge(results, rank, merged.output);
  store_final<kType>(p, merged, item, first_head);
  synchronise_cluster();  // Others may still read this block's memory.
}

template <DType kType>
__global__ void __launch_bounds__(kThreads, kBlocksOnMultiprocessor)
    mla_attend_in_cluster(const __grid_constant__ Params p) {
  follow_earlier_launch();
  if constexpr (kIsHopperOrLater) attend_and_merge<kType>(p);
}

Kernel<Params> kernel_for(const Params& params) {
  return for_16_bit_type(params.q_nope.dtype, [&]<DType kType>() {
    constexpr size_t kBytes = sizeof(typename ClusterAttention<kType>::Shared);
    static_assert(sizeof(SharedResult) <= kBytes);
    return Kernel<Params>{mla_attend_in_cluster<kType>, kThreads, kBytes, kBlocksInCluster};
  });
}

// It has no workspace for carries, and a cluster that had to wait for another would undo its gain.
// The driver is asked only about calls that are small enough to fit.
bool serves(const DeviceInfo& device, const Params& params) {
  const int64_t clusters = params.batch * params.head_groups.value();
  return device.code_capability >= 90 &&
         params.most_tokens() <= int64_t{kBlocksInCluster} * kKeysInSegment &&
         clusters * kBlocksInCluster <= kBlocksOnMultiprocessor * device.multiprocessors &&
         clusters <= resident_clusters(device, kernel_for(params));
}

double cost(const DeviceInfo&, const Params& params) {
  constexpr double kCostOfExchange = 0.5;
  const int64_t tiles = ceil_div(params.most_tokens(), kTokens * kBlocksInCluster);
  return kCostOfExchange + kCostOfTile * static_cast<double>(tiles);
}

void launch(LaunchPlan& plan, const Params& params) {
  plan.launch(kernel_for(params), params.batch * params.head_groups.value() * kBlocksInCluster,
              params);
}

const KernelRegistration kCluster(kernels, {"cluster", serves, cost, launch});

}  // namespace
}  // namespace solkern::cuda::mla
