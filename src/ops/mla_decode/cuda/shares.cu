// For any batch: each block attends to an equal share of all sequences' tokens, and a merge joins
// the sequences that several blocks shared. attend.cuh has the formula and a block's work.
#include "ops/mla_decode/cuda/attend.cuh"
#include "ops/mla_decode/cuda/shares.cuh"

namespace solkern::cuda::mla {
namespace {

struct Tile {
  int tokens;
  int stages;
  int blocks;  // That a multiprocessor can hold at most.
};
constexpr std::array<Tile, 4> kTiles = {{{32, 2, 2}, {16, 3, 3}, {32, 4, 1}, {16, 3, 1}}};
constexpr size_t kUsualTile = 0, kSmallTile = 1, kDeepTile = 2, kWideTile = 3;
const Setting kTileSetting("mla_tile", {"32x2", "16x3", "32x4"});
const Setting kWideSetting("mla_wide_blocks", {"off", "on"});
const Setting kBlocksSetting("mla_blocks", {"1", "2", "3"});

template <DType kType, size_t kTile>
using TiledAttention =
    Attention<kType, kTiles[kTile].tokens, kTiles[kTile].stages, kTile == kWideTile>;

// What a warp needs only between pieces. It waits in shared memory, to spare registers.
struct WarpNotes {
  Progress progress;
  int part;
  int first_head;
  Destination destination;
};

// The warps' notes follow the teams that the block has.
template <DType kType, size_t kTile>
constexpr int notes_offset(int teams) {
  using Own = TiledAttention<kType, kTile>;
  return sizeof(typename Own::Shared) -
         (Own::kMostTeams - teams) * Own::kBands * sizeof(typename Own::Band);
}

template <DType kType, size_t kTile>
__global__ void __launch_bounds__((kTile == kWideTile ? kWideTeams : 1) * kThreads,
                                  kTiles[kTile].blocks)
    mla_attend_shares(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const int teams = kTile == kWideTile ? blockDim.x / kThreads : 1;
  const int part = blockIdx.x / p.head_groups;
  constexpr int kBands = TiledAttention<kType, kTile>::kBands;
  const int team = kTile == kWideTile ? team_index() : 0;
  const int first_head = (blockIdx.x % p.head_groups * teams + team) * kBands * kHeads;
  prefetch_page_table(p);
  WarpNotes& notes = reinterpret_cast<WarpNotes*>(&shared_memory<char>() +
                                                  notes_offset<kType, kTile>(teams))[warp_index()];
  if (lane_index() == 0) notes.part = part, notes.first_head = first_head;
  Share<kTiles[kTile].tokens> share(p, part);
  share.for_each_piece(notes.progress, [&](const Piece& piece, int parts) {
    if (is_first_lane()) {
      notes.destination =
          destination_of(p, piece, notes.part, parts, notes.first_head == 0 && warp_index() == 0);
    }
    // Its barriers make the notes visible to the other lanes.
    const auto results = TiledAttention<kType, kTile>(p, piece, notes.first_head).attend();
    SOLKERN_UNROLL
    for (int band = 0; band < kBands; ++band) {
      notes.destination.store<kType>(p, results[band], notes.first_head + kHeads * band);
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
  const BlockResult result = TiledAttention<kType, kUsualTile>(p, piece, first_head).attend()[0];
  if (p.parts.value() == 1) {
    store_final<kType>(p, result, 0, first_head);
  } else {
    store_partial(p, result, part, first_head);
  }
}

Kernel<Params> kernel_for(DType dtype, size_t tile, int teams = 1, bool is_one_sequence = false) {
  return for_16_bit_type(dtype, [&]<DType kType>() {
    return for_index<kTiles.size()>(tile, [&]<size_t kTile>() {
      return Kernel<Params>{
          is_one_sequence ? mla_attend_one_sequence<kType> : mla_attend_shares<kType, kTile>,
          teams * kThreads,
          notes_offset<kType, kTile>(teams) + teams * kWarps * static_cast<int>(sizeof(WarpNotes))};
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

// The teams of a wide block, or 0 for plain blocks. Wide ones spare reads of the cache, but are
// fewer to fill the GPU with.
int choose_wide_teams(const LaunchPlan& plan, const Params& params) {
  const int bands = params.head_groups.value();
  const auto fits = [&](int teams) {
    return plan.device().blocks_that_fit(
               kernel_for(params.q_nope.dtype, kWideTile, teams).shared_bytes) > 0;
  };
  if (bands == 1 || !fits(1)) return 0;
  const int teams = bands > kWideBands && fits(kWideTeams) ? kWideTeams : 1;
  const bool is_long = units_for_multiprocessor(plan.device(), params) >= 2 * teams * kWideBands;
  return plan.choose(kWideSetting, is_long ? 1 : 0) == 1 ? teams : 0;
}

void launch(LaunchPlan& plan, const Params& given) {
  Params params = given;
  const bool merges = cost_in_parts(plan.device(), params) < cost_in_one_part(params);
  const int wide_teams = choose_wide_teams(plan, params);
  const int64_t blocks = merges && wide_teams == 0 ? choose_blocks(plan, params) : 1;
  const size_t tile = wide_teams > 0 ? kWideTile : choose_tile(plan, params, blocks);
  const int64_t groups = ceil_div(params.head_groups.value(), std::max(wide_teams * kWideBands, 1));
  params.head_groups = Divisor(groups);
  const int64_t room = std::max<int64_t>(blocks * plan.device().multiprocessors / groups, 1);
  const int64_t units = most_units(params, tile);
  const bool is_one_sequence = params.batch == 1 && tile == kUsualTile;
  const int64_t parts = merges ? std::min(room, is_one_sequence ? units : units + 1) : 1;

  divide_into_parts(plan, params, parts, !is_one_sequence);
  if (params.most_tokens() > kKeysInSegment) {
    params.carries = plan.take<WarpCarry>(parts * groups,
                                          (wide_teams > 0 ? kWideTeams * kWideBands : 1) * kWarps);
  }
  plan.launch(kernel_for(params.q_nope.dtype, tile, std::max(wide_teams, 1), is_one_sequence),
              parts * groups, params);
  if (parts > 1) launch_merge(plan, params);
}

const KernelRegistration kShares(kernels,
                                 {"launch", [](const DeviceInfo&, const Params&) { return true; },
                                  cost, launch});

}  // namespace
}  // namespace solkern::cuda::mla
