// output = softmax(scale·Q·Kᵀ + mask)·V, for at most 80 keys, such as a text encoder's 77 tokens.
//
// A block keeps one head's keys and values in shared memory, and streams its queries past them. The
// warps take tiles of queries in turns and never wait for each other. A warp asks for its next
// queries as soon as it has the scores of the last ones.
#include "cuda/attention/head.cuh"

namespace solkern::cuda {
namespace {

constexpr int kKeys = 80;
// The most tiles of queries for one warp: 2 to the power of the option's index.
const Setting kTilesSetting("attention_query_tiles", {"1", "2", "4", "8", "16"}, Bits::same);

template <class Head>
struct Shared {
  typename Head::KeysAndValues tile;
  typename Head::OutputRows staging;
};

template <DType kType, int kSize>
__global__ void __launch_bounds__(kAttentionThreads,
                                  (AttentionHead<kType, kSize, kKeys>::kBlocksOnMultiprocessor))
    attention_kept_keys(const __grid_constant__ AttentionParams p) {
  using Head = AttentionHead<kType, kSize, kKeys>;
  using Queries = typename Head::Queries;
  using Weights = TileWeights<kType, Head::kRows, kKeys, Totals::by_product>;
  constexpr int kStep = kAttentionWarps * Head::kRows;
  follow_earlier_launch();
  const Head head(p);
  const int end = min(head.first_query() + p.queries_in_block, p.queries);
  int first = head.first_query() + Head::kRows * warp_index();
  auto q = head.load_queries(first, end);
  Queries query_scales = head.scales().load_of_queries(first, end);

  auto& [tile, staging] = shared_memory<Shared<Head>>();
  tile.k.template fetch<kAttentionThreads>(
      {head.strips(p.k, p.keys), p.k.stride, p.keys, p.head_size});
  tile.v.template fetch<kAttentionThreads>(
      {head.strips(p.v, p.keys), p.k.stride, p.keys, p.head_size});
  commit_copies();

  for (;; first += kStep) {
    // Before the loop, ptxas would move this wait above the loads of the first queries.
    if (first < head.first_query() + kStep) {
      wait_for_copies<0>();
      __syncthreads();
    }
    if (first >= end) return;
    const Queries scales = head.scales().of_logits(query_scales);
    auto scores = head.scores(q, tile);
    q = head.load_queries(first + kStep, end);
    query_scales = head.scales().load_of_queries(first + kStep, end);
    Queries shifts = Queries::all(kLowest);
    const auto weights = head.template weigh<Weights>(scores, scales, 0, shifts);
    typename Head::Output output;
    add_product<kType, kKeys>(output, weights.weights, transposed(tile.v));
    head.store(output, weights.totals(), first, end, staging);
  }
}

// More tiles share the wait for the keys, and fewer spread the work more evenly.
size_t preferred_tiles(const DeviceInfo& device, int64_t heads, int64_t tiles, int64_t resident) {
  const auto cost = [&](size_t option) {
    constexpr double kCostOfStart = 0.1;  // In tiles. Other blocks compute during most of it.
    const int64_t each = even_share(tiles, int64_t{1} << option);
    const int64_t in_turn = ceil_div(heads * ceil_div(tiles, each), device.multiprocessors);
    return static_cast<double>(std::max(in_turn, resident)) *
           (static_cast<double>(each) + kCostOfStart);
  };
  size_t best = 0;
  for (size_t option = 1; option < kTilesSetting.options().size(); ++option) {
    if (cost(option) < cost(best)) best = option;
  }
  return best;
}

void launch(LaunchPlan& plan, const AttentionParams& given) {
  for_type_and_head_size(given, [&]<DType kType, int kSize>() {
    using Head = AttentionHead<kType, kSize, kKeys>;
    constexpr int kStep = kAttentionWarps * Head::kRows;
    AttentionParams params = given;
    const int64_t heads = params.batch * params.heads.value();
    const int64_t tiles = ceil_div(params.queries, kStep);
    const size_t option = plan.choose(
        kTilesSetting, preferred_tiles(plan.device(), heads, tiles, Head::kBlocksOnMultiprocessor),
        (1U << std::bit_width(static_cast<uint32_t>(2 * tiles - 1))) - 1);
    const int64_t each = even_share(tiles, int64_t{1} << option);
    params.queries_in_block = static_cast<int>(each * kStep);
    params.blocks_in_head = Divisor(ceil_div(tiles, each));
    plan.launch(Kernel<AttentionParams>{attention_kept_keys<kType, kSize>, kAttentionThreads,
                                        sizeof(Shared<Head>)},
                heads * params.blocks_in_head.value(), params);
  });
}

const KernelRegistration kKeptKeys(
    attention_kernels,
    {"80", [](const DeviceInfo&, const AttentionParams& params) { return params.keys <= kKeys; },
     [](const DeviceInfo&, const AttentionParams&) { return double{kKeys}; }, launch});

}  // namespace
}  // namespace solkern::cuda
