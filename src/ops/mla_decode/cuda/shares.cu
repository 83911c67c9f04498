// For any batch: each block attends to an equal share of all sequences' tokens, and a merge joins
// the sequences that several blocks shared. attend.cuh has the formula and a block's work.
#include "ops/mla_decode/cuda/results.cuh"
#include "ops/mla_decode/cuda/shares.cuh"

namespace solkern::cuda::mla {
namespace {

struct Tile {
  int tokens;
  int stages;
  int blocks;  // That a multiprocessor can hold at most.
};
constexpr std::array<Tile, 3> kTiles = {{{32, 2, 2}, {16, 3, 3}, {32, 4, 1}}};
constexpr size_t kUsualTile = 0, kSmallTile = 1, kDeepTile = 2;
const Setting kTileSetting("mla_tile", {"32x2", "16x3", "32x4"});
const Setting kBlocksSetting("mla_blocks", {"1", "2", "3"});

template <DType kType, size_t kTile>
using TiledAttention = Attention<kType, kTiles[kTile].tokens, kTiles[kTile].stages>;

template <DType kType, size_t kTile>
struct Shared {
  typename TiledAttention<kType, kTile>::Shared attention;
  Progress progress[kWarps];
};

template <DType kType, size_t kTile>
__global__ void __launch_bounds__(kThreads, kTiles[kTile].blocks)
    mla_attend_shares(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const int part = blockIdx.x / p.head_groups;
  const int first_head = blockIdx.x % p.head_groups * kHeads;
  prefetch_page_table(p);
  Progress& progress = shared_memory<Shared<kType, kTile>>().progress[warp_index()];
  Share<kTiles[kTile].tokens> share(p, part);
  share.for_each_piece(progress, [&](const Piece& piece, int parts) {
    constexpr int kNoSlot = -1;
    const bool is_first = piece.first_tile == 0;
    if (is_first && first_head == 0 && thread_index() == 0) p.spans[piece.item] = {part, parts};
    const int slot = opaque(!is_first ? part : parts > 1 ? part + p.parts.value() : kNoSlot);
    const BlockResult result = TiledAttention<kType, kTile>(p, piece, first_head).attend();
    if (slot == kNoSlot) {
      store_final<kType>(p, result, opaque(piece.item), opaque(first_head));
    } else {
      store_partial(p, result, slot, opaque(first_head));
    }
  });
}

// A batch of one needs no search. Every part leaves a result, even if it has no tokens, so that the
// merge needs no span. From launch to output there are then four serial trips to memory: kv_indptr,
// kv_indices, the cache and the parts' results.
template <DType kType>
__global__ void __launch_bounds__(kThreads, kTiles[kUsualTile].blocks)
    mla_attend_one_sequence(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const int part = blockIdx.x / p.head_groups;
  const int first_head = blockIdx.x % p.head_groups * kHeads;
  const RawSequence entries = RawSequence::load(p, 0);
  prefetch_page_table(p);
  const Sequence sequence = entries.checked(p);
  const int tiles = sequence.tiles<kTiles[kUsualTile].tokens>();
  const int each = (tiles + p.parts.value() - 1) / p.parts;
  const Piece piece{0, sequence, part * each, min((part + 1) * each, tiles)};
  const BlockResult result = TiledAttention<kType, kUsualTile>(p, piece, first_head).attend();
  if (p.parts.value() == 1) {
    store_final<kType>(p, result, 0, first_head);
  } else {
    store_partial(p, result, part, first_head);
  }
}

Kernel<Params> kernel_for(DType dtype, size_t tile, bool is_one_sequence = false) {
  return for_16_bit_type(dtype, [&]<DType kType>() {
    return for_index<kTiles.size()>(tile, [&]<size_t kTile>() {
      return Kernel<Params>{
          is_one_sequence ? mla_attend_one_sequence<kType> : mla_attend_shares<kType, kTile>,
          kThreads, sizeof(Shared<kType, kTile>)};
    });
  });
}

// Units of work, as Share counts them. A batch of one does not count its start.
int64_t most_units(const Params& params, size_t tile) {
  const int64_t tiles = ceil_div(params.most_tokens(), kTiles.at(tile).tokens);
  return std::max<int64_t>(tiles + (params.batch > 1 ? params.batch : 0), 1);
}

int64_t units_for_multiprocessor(const DeviceInfo& device, const Params& params) {
  return ceil_div(most_units(params, kUsualTile) * params.head_groups.value(),
                  device.multiprocessors);
}

double cost_in_one_part(const Params& params) {
  return kCostOfTile * static_cast<double>(most_units(params, kUsualTile));
}

double cost_in_parts(const DeviceInfo& device, const Params& params) {
  return kCostOfMerge + kCostOfTile * static_cast<double>(units_for_multiprocessor(device, params));
}

double cost(const DeviceInfo& device, const Params& params) {
  return std::min(cost_in_one_part(params), cost_in_parts(device, params));
}

int64_t blocks_that_fit(const LaunchPlan& plan, const Params& params, size_t tile) {
  return plan.device().blocks_that_fit(kernel_for(params.q_nope.dtype, tile).shared_bytes);
}

// A second block on a multiprocessor hides the first one's waits. But each block reads queries and
// writes a partial result, which with the merge is as many bytes as two tiles.
int64_t choose_blocks(const LaunchPlan& plan, const Params& params) {
  constexpr int64_t kUnitsWorthTwo = 32;
  const int64_t fit = blocks_that_fit(plan, params, kSmallTile);
  const bool prefers_two =
      fit >= 2 && units_for_multiprocessor(plan.device(), params) > kUnitsWorthTwo;
  return 1 +
         static_cast<int64_t>(plan.choose(kBlocksSetting, prefers_two ? 1 : 0, (1U << fit) - 1));
}

// The most tokens on their way that a share can use, and with which that many blocks fit.
size_t choose_tile(const LaunchPlan& plan, const Params& params, int64_t blocks) {
  const auto fit = [&](size_t tile) { return blocks_that_fit(plan, params, tile); };
  const bool is_long = units_for_multiprocessor(plan.device(), params) > kTiles[kUsualTile].stages;
  const size_t preferred = is_long && fit(kDeepTile) >= blocks ? kDeepTile
                           : fit(kUsualTile) >= blocks         ? kUsualTile
                                                               : kSmallTile;
  return plan.choose(kTileSetting, preferred, Options().set().set(kDeepTile, fit(kDeepTile) > 0));
}

void launch(LaunchPlan& plan, const Params& given) {
  Params params = given;
  const bool merges = cost_in_parts(plan.device(), params) < cost_in_one_part(params);
  const int64_t blocks = merges ? choose_blocks(plan, params) : 1;
  const size_t tile = choose_tile(plan, params, blocks);
  const int64_t groups = params.head_groups.value();
  const int64_t room = std::max<int64_t>(blocks * plan.device().multiprocessors / groups, 1);
  const int64_t units = most_units(params, tile);
  const bool is_one_sequence = params.batch == 1 && tile == kUsualTile;
  const int64_t parts = merges ? std::min(room, is_one_sequence ? units : units + 1) : 1;

  params.parts = Divisor(parts);
  if (!is_one_sequence) params.spans = plan.take<Span>(params.batch);
  if (parts > 1) {
    const int64_t slots = is_one_sequence ? parts : 2 * parts;
    params.partial = {plan.take<float>(params.heads * slots, kLatentSize),
                      plan.take<float>(params.heads * slots), static_cast<int>(slots)};
  }
  if (params.most_tokens() > kKeysInSegment) {
    params.carries = plan.take<WarpCarry>(parts * groups, kWarps);
  }
  plan.launch(kernel_for(params.q_nope.dtype, tile, is_one_sequence), parts * groups, params);
  if (parts > 1) launch_merge(plan, params);
}

const KernelRegistration kShares(kernels,
                                 {"launch", [](const DeviceInfo&, const Params&) { return true; },
                                  cost, launch});

}  // namespace
}  // namespace solkern::cuda::mla
