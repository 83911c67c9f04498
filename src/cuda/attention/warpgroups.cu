// output = softmax(scale·Q·Kᵀ + mask)·V on wgmma or tcgen05, with heads padded to 64 or 128.
//
// A persistent block works through rounds, in which each of its teams has a tile of one head's
// queries, while TMA fills rings in shared memory with tiles of 128 keys and values (teams.cuh). A
// team's scores, weights and output are in registers on Hopper, and in tensor memory on Blackwell.
//
// A team takes one tile's softmax while the tensor cores multiply the tile before by its
// values. Shifts are raised, and the output rescaled, only when a weight could overflow.
#include "cuda/attention/item_scales.cuh"
#include "cuda/attention/masks.cuh"
#include "cuda/attention/segments.cuh"
#include "cuda/attention/softmax.cuh"
#include "cuda/attention/teams.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/store.cuh"

namespace solkern::cuda::attention_teams {
namespace {

template <DType kType, int kSize, class Block>
class Attender {
  using Shared = typename Block::Shared;
  using Queries = RowValues<kFragment>;
  using Scores = Accumulator<kFragment, kKeys>;
  using Output = Accumulator<kFragment, kSize>;
  // At head size 64 the exponentials alone would take as long as Hopper's products, and twice as
  // long as Blackwell's.
  static constexpr Polynomial kShare = kSize > 64         ? Polynomial::none
                                       : kHasTensorMemory ? Polynomial::quarter_of_keys
                                                          : Polynomial::eighth_of_keys;

 public:
  SOLKERN_DEVICE Attender(const Params& p, Shared& shared, int index)
      : p_(p.attention), rounds_(p.rounds), shared_(shared), group_(shared.groups, index) {}

  SOLKERN_DEVICE void attend_rounds() {
    for (int number = blockIdx.x; number < rounds_.count(); number += gridDim.x, ++turn_) {
      const Round round = rounds_[number];
      shared_.q_ring.wait_until_filled(turn_);
      if (team() < round.tiles) {
        attend(round);
      } else {
        pass_tiles();
      }
      shared_.q_ring.release(turn_);
    }
    group_.tear_down(shared_.groups);
  }

 private:
  SOLKERN_DEVICE int team() const { return group_.index() >> (kHasTensorMemory ? 1 : 0); }

  // For a team that has no queries in this round.
  SOLKERN_DEVICE void pass_tiles() {
#pragma unroll 1
    for (int key = 0; key < p_.keys; key += kKeys, ++tile_) {
      shared_.k_ring.wait_until_filled(tile_);
      shared_.k_ring.release(tile_);
      shared_.v_ring.wait_until_filled(tile_);
      shared_.v_ring.release(tile_);
    }
  }

  SOLKERN_DEVICE void attend(const Round& round) {
    const int item = round.head / p_.heads;
    const int first_query =
        (round.first_tile + team()) * Block::kTeamRows + first_row_in_team(group_);
    const ItemScales<kFragment> item_scales(p_, item);
    const Queries scales =
        item_scales.of_logits(item_scales.load_of_queries(first_query, p_.queries));
    const int first_column = round.head % p_.heads * p_.head_size;
    if (first_column == 0) item_scales.store_of_output(first_query, p_.queries);

    for (int first = 0;; first += kKeysInSegment) {
      RunningTotals<kFragment> running;
      Output output =
          sum_segment(item, first, min(first + kKeysInSegment, p_.keys), scales, running);
      if (first > 0) carried().add_to(output, running);
      if (first + kKeysInSegment < p_.keys) {
        carried().store(output, running);
        continue;
      }
      output.scale_rows(Queries::make(
          [&](int slot) { return normaliser(sum_over_lanes<1, 4>(running.totals[slot])); }));
      const int64_t first_row = item * p_.queries + first_query;
      store_rows<kType>(output, p_.output.data + first_row * p_.output.stride + first_column,
                        p_.output.stride, p_.queries - first_query, p_.head_size);
      __syncwarp();  // Else ptxas takes all loops for divergent, and uses no uniform registers.
      return;
    }
  }

  // Returns the weighted sum of the values from key `first` to `end`. Each lane's totals are those
  // of its own weights, before their rounding.
  SOLKERN_DEVICE Output sum_segment(int item, int first, int end, const Queries& scales,
                                    RunningTotals<kFragment>& running) {
    Sums<kKeys> scores(group_.place(0));
    LeftOperand<kKeys> weights(group_.place(kKeys));
    Sums<kSize> output(group_.place(Block::kOutputColumn));
    const auto start_scores = [&](uint32_t tile) {
      shared_.k_ring.wait_until_filled(tile);
      // Tells the compiler that the last scores need not be kept.
      scores = Sums<kKeys>(group_.place(0));
      start_as_team(group_, set_to_product<kType, kSize>(
                                scores, from(shared_.q[shared_.q_ring.stage(turn_)][team()]),
                                from(shared_.k[shared_.k_ring.stage(tile)])));
    };
    const auto start_output = [&](bool adds) {
      start_as_team(group_,
                    add_product_to<kType, kKeys>(
                        output, weights, transposed(shared_.v[shared_.v_ring.stage(tile_)]), adds));
    };

    start_scores(tile_);
    group_.wait(scores);
    int key = first;
    for (;; key += kKeys, ++tile_) {
      const bool is_last = key + kKeys >= end;
      shared_.k_ring.release(tile_);
      Scores tile = scores.read();
      // Tensor memory is free for the next scores now, and registers only after the softmax.
      if (kHasTensorMemory && !is_last) start_scores(tile_ + 1);
      Queries factors;
      const bool has_raised = weigh(tile, mask_keys(p_, item, key, tile, scales), running, factors);

      // Waiting here also keeps ptxas from moving the next wait ahead of the exponentials.
      shared_.v_ring.wait_until_filled(tile_);
      group_.wait(output, weights);
      if (key > first) {
        shared_.v_ring.release(tile_ - 1);
        if (has_raised) update(output, [&](auto& piece, int) { piece.scale_rows(factors); });
      }
      weights.write(rounded<kType>(tile));
      if (is_last) break;
      if (!kHasTensorMemory) start_scores(tile_ + 1);
      start_output(key > first);
      group_.template wait<1>(scores);
    }
    start_output(key > first);
    group_.wait(output, weights);
    shared_.v_ring.release(tile_++);
    return output.read();
  }

  // Turns scores into weights, and adds those to the totals. Returns whether it raised the shifts,
  // in which case the output so far needs `factors`.
  static SOLKERN_DEVICE bool weigh(Scores& scores, const Queries& scales,
                                   RunningTotals<kFragment>& running, Queries& factors) {
    const Queries largest = largest_in_lane(scores);
    Exponents<kFragment> exponents = {scales, running.shifts};
    const bool raises = needs_raising<kType>(exponents, largest);
    if (raises) {
      const Queries before = running.shifts;
      exponents = raise_shifts<kType>(running.shifts, scores, scales, largest);
      factors = running.rescale_from(before);
    }
    running.add(lane_totals(exponentiate<kType, kShare>(scores, exponents)));
    return raises;
  }

  SOLKERN_DEVICE EarlierSegments<kFragment, kSize>& carried() const {
    const int group = blockIdx.x * Block::kGroups + group_.index();
    return static_cast<EarlierSegments<kFragment, kSize>*>(
        p_.carries)[opaque(group * kWarpgroupWarps + group_.warp())];
  }

  const AttentionParams& p_;
  const Rounds& rounds_;
  Shared& shared_;
  Warpgroup group_;
  // The block's rounds and tiles of keys so far, which number the rings' items.
  uint32_t turn_ = 0;
  uint32_t tile_ = 0;
};

template <DType kType, int kSize, class Block>
SOLKERN_DEVICE void run_block(const Params& p) {
  using Shared = typename Block::Shared;
  // An opaque address, which the loops then need not work out again.
  auto& shared = *static_cast<Shared*>(
      __cvta_shared_to_generic(opaque(shared_address(&shared_memory<Shared>()))));
  if (thread_index() == 0) {
    for (const TensorMap* map : {&p.q, &p.k, &p.v}) prefetch_map(*map);
    constexpr int kWarps = Block::kGroups * kWarpgroupWarps;
    shared.q_ring.set_up(1, kWarps);
    shared.k_ring.set_up(1, kWarps);
    shared.v_ring.set_up(1, kWarps);
  }
  Warpgroup::set_up(shared.groups);
  follow_earlier_launch();
  const int index = warpgroup_index();
  if (index < Block::kGroups) {
    grow_registers<Block::kGroups == 2 ? 232 : Block::kGroups == 3 ? 160 : 112>();
    Attender<kType, kSize, Block>(p, shared, index).attend_rounds();
  } else {
    shrink_registers<32>();
    if (uniform_warp_index() % kWarpgroupWarps == 0 && is_elected()) fetch_rounds<Block>(p, shared);
  }
}

// Each architecture has code for its own teams only.
template <DType kType, int kSize, int kGroupsInTeam>
__global__ void __launch_bounds__((Block<kSize, kGroupsInTeam>::kThreads), 1)
    attention_warpgroups(const __grid_constant__ Params p) {
  if constexpr (kGroupsInTeam == (kHasTensorMemory ? 2 : 1)) {
    run_block<kType, kSize, Block<kSize, kGroupsInTeam>>(p);
  }
}

int padded_size(const AttentionParams& params) { return params.head_size <= 64 ? 64 : 128; }

bool serves(const DeviceInfo& device, const AttentionParams& params) {
  const int64_t tiles =
      params.batch * params.heads.value() * ceil_div(params.queries, kWarpgroupRows);
  return has_warpgroups(device) && params.head_size > 24 && params.keys > 0 && tiles <= 1 << 30;
}

// The paces are the ratios of this kernel's lower bound to that of the mma.sync kernels.
double cost(const DeviceInfo& device, const AttentionParams& params) {
  const double pace = device.code_capability == 90 ? 0.6 : 0.35;
  return pace * static_cast<double>(round_up(params.keys, kKeys)) * padded_size(params) /
         *least_head_size_for(params);
}

template <DType kType, int kSize, int kGroupsInTeam>
void launch_teams(LaunchPlan& plan, const AttentionParams& given) {
  using Own = Block<kSize, kGroupsInTeam>;
  const int64_t heads = given.heads.value();
  const auto map = [&](const Rows& rows, int64_t tokens, int box) {
    if (!plan.launches()) return TensorMap{};
    return MappedTensor(rows.data, given.head_size,
                        {{heads, given.head_size},
                         {tokens, rows.stride, box},
                         {given.batch, tokens * rows.stride}})
        .encode();
  };
  Params params{.q = map(given.q, given.queries, Own::kTeamRows),
                .k = map(given.k, given.keys, kKeys),
                .v = map(given.v, given.keys, kKeys),
                .attention = given,
                .rounds = Rounds(given.batch * heads, ceil_div(given.queries, Own::kTeamRows),
                                 Own::kTeams, plan.device().multiprocessors)};
  const int64_t blocks = params.rounds.blocks();
  if (given.keys > kKeysInSegment) {
    params.attention.carries =
        plan.take<EarlierSegments<kFragment, kSize>>(blocks, Own::kGroups * kWarpgroupWarps);
  }
  plan.launch(Kernel<Params>{attention_warpgroups<kType, kSize, kGroupsInTeam>, Own::kThreads,
                             sizeof(typename Own::Shared)},
              blocks, params);
}

void launch(LaunchPlan& plan, const AttentionParams& params) {
  for_type_and_depth(params.dtype, padded_size(params), [&]<DType kType, int kSize>() {
    const bool is_hopper = plan.device().code_capability == 90;
    (is_hopper ? launch_teams<kType, kSize, 1> : launch_teams<kType, kSize, 2>)(plan, params);
  });
}

const KernelRegistration kWarpgroups(
    attention_kernels,
    {.name = "128", .serves = serves, .cost = cost, .launch = launch, .reads_plain_rows = true});

}  // namespace
}  // namespace solkern::cuda::attention_teams
