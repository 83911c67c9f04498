// output = softmax(scale·(q_nope·ckvᵀ + q_pe·kpeᵀ))·ckv, on wgmma and tcgen05.
//
// A block takes 64 query rows (heads × query tokens) and an equal share of all sequences' tokens,
// in tiles of 64. Each token is read once, and is both key and value. Of the four warpgroups:
//
//   one loads the queries and two stages of tokens into shared memory (loader.cuh);
//   one multiplies the queries by a tile, and turns the logits into weights in shared memory;
//   two each keep 256 columns of the output, and add the weights times the tile.
//
// So a tile's softmax runs beside the second product of the tile before. The sums are in registers
// on Hopper, and in tensor memory on Blackwell.
#include <numeric>

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/carry.cuh"
#include "ops/mla_decode/cuda/row_softmax.cuh"
#include "ops/mla_decode/cuda/warpgroups/loader.cuh"

namespace solkern::cuda::mla::warpgroups {
namespace {

constexpr int kBlockThreads = (2 + kOutputGroups) * kWarpgroupThreads;
constexpr int kPanel = 64;  // The columns of the output that a warp reads at a time.
using WarpCarry = std::array<Carry<kHeads, kPanel>, kOwnColumns / kPanel>;

const Setting kPrefetchSetting("mla_prefetch", {"off", "on"}, Bits::same);

SOLKERN_DEVICE TileNote wait_for_tile(uint32_t tile) {
  shared().token_ring.wait_until_filled(tile);
  return shared().notes[Ring<kStages>::stage(tile)];
}

SOLKERN_DEVICE int own_row(int slot) { return Warpgroup::first_row() + Heads::row(slot); }

// The warpgroup that turns tiles of tokens into weights.
template <DType kType>
class Weigher {
  // A product of this shape would take all that shared memory can deliver, if both its operands
  // came from there. So the group holds as many of the queries' columns as it has room for.
  static constexpr int kHeld = kHasTensorMemory ? 384 : 128;
  using Softmax = RowSoftmax<kType, 4>;
  using Logits = Accumulator<kHeads, kTokens>;

 public:
  SOLKERN_DEVICE Weigher(const Params& p, Warpgroup& group)
      : p_(p), group_(group), logits_(group.place(0)), held_queries_(group.place(kTokens)) {}

  SOLKERN_DEVICE void run() {
    for (uint32_t piece = 0;; ++piece) {
      TileNote note = wait_for_tile(tile_);
      if (note.index == TileNote::kNoMore) return;
      shared().query_ring.wait_until_filled(piece);
      held_queries_.write(from(shared().queries.latent, Warpgroup::first_row()));
      Softmax rows[Heads::kCount];
      if (!note.is_valid) rows[0].spoil(), rows[1].spoil();
      for (;; note = wait_for_tile(tile_)) {
        const Logits products = multiply();
        if (note.ends_piece) shared().query_ring.release(piece);
        write_weights(rows, scaled_and_masked(products, note.tokens));
        if (note.ends_piece) write_results(rows);
        fence_for_async_readers();
        shared().weight_ring.mark_filled(tile_++);
        if (note.ends_piece) break;
      }
    }
  }

 private:
  SOLKERN_DEVICE Logits multiply() {
    const Shared::Rows& queries = shared().queries;
    const Shared::Rows& tokens = shared().tokens[Ring<kStages>::stage(tile_)];
    // The loader does not wait for cp.async, so the fence is here. It also serves the output's
    // products, which come after the weights.
    fence_for_async_readers();
    group_.start(
        set_to_product<kType, kHeld>(logits_, held_queries_, from(tokens.latent)),
        add_product_to<kType, kLatentSize - kHeld>(logits_, from(queries.latent, 0, kHeld),
                                                   from(tokens.latent, 0, kHeld)),
        add_product_to<kType, kRotarySize>(logits_, from(queries.rotary), from(tokens.rotary)));
    group_.wait(logits_, held_queries_);
    return logits_.read();
  }

  SOLKERN_DEVICE Logits scaled_and_masked(Logits logits, int tokens) const {
    logits.for_each([&](float& logit, Place) { logit = __fmul_rn(p_.scale, logit); });
    if (tokens - p_.query_tokens + 1 >= kTokens) return logits;
    const int first_head = opaque(first_head_of_block(p_));
    logits.for_each([&](float& logit, Place at) {
      if (at.column >= tokens - hidden_tokens(p_, first_head + own_row(at.slot)))
        logit = -kInfinity;
    });
    return logits;
  }

  SOLKERN_DEVICE void write_weights(Softmax (&rows)[Heads::kCount], const Logits& logits) const {
    Operand<kHeads, kTokens> weights;
    const Heads factors = Heads::make([&](int slot) {
      float of_row[2 * Logits::kAcross];
      uint32_t pairs[Logits::kAcross];
      SOLKERN_UNROLL
      for (int i = 0; i < 2 * Logits::kAcross; ++i) of_row[i] = logits.pair(slot, i / 2)[i % 2];
      const float factor = rows[slot].add_tile(of_row, pairs);
      SOLKERN_UNROLL
      for (int i = 0; i < Logits::kAcross; ++i)
        weights.fragments[0][i / 2].squares[slot][i % 2] = pairs[i];
      return factor;
    });
    shared().weight_ring.wait_until_free(tile_);
    put<kTokens>(shared().weights, Warpgroup::first_row(), 0, weights);
    if (lane_column() != 0) return;
    SOLKERN_UNROLL
    for (int slot = 0; slot < Heads::kCount; ++slot)
      shared().factors[own_row(slot)] = factors[slot];
  }

  SOLKERN_DEVICE void write_results(const Softmax (&rows)[Heads::kCount]) const {
    SOLKERN_UNROLL
    for (int slot = 0; slot < Heads::kCount; ++slot) {
      const auto [to_mean, lse] = rows[slot].finish(p_.cache_scale);
      if (lane_column() != 0) continue;
      shared().to_means[own_row(slot)] = to_mean;
      shared().lses[own_row(slot)] = lse;
    }
  }

  const Params& p_;
  Warpgroup& group_;
  Sums<kTokens> logits_;
  LeftOperand<kHeld> held_queries_;
  uint32_t tile_ = 0;
};

// A warpgroup that sums its columns of the output. The sums over a piece's earlier segments wait in
// global memory.
template <DType kType>
class Summer {
  static constexpr int kTilesInSegment = kKeysInSegment / kTokens;

 public:
  SOLKERN_DEVICE Summer(const Params& p, Warpgroup& group)
      : p_(p), group_(group), sums_(group.place(0)) {}

  SOLKERN_DEVICE void run() {
    for (TileNote note; (note = wait_for_tile(tile_)).index != TileNote::kNoMore;) {
      for_each_panel([&](int first) { sums_.write(Accumulator<kHeads, kPanel>(), first); });
      carry_factors_ = Heads::all(1);
      for (;; note = wait_for_tile(tile_)) {
        add_tile();
        if (note.ends_piece || (note.index + 1) % kTilesInSegment == 0) break;
        release_tile();
      }
      end_segment(note);
    }
  }

 private:
  template <class Visitor>
  static SOLKERN_DEVICE void for_each_panel(Visitor visit) {
    SOLKERN_UNROLL
    for (int first = 0; first < kOwnColumns; first += kPanel) visit(first);
  }

  static SOLKERN_DEVICE Heads of_own_rows(const float (&values)[kRows]) {
    return Heads::make([&](int slot) { return values[own_row(slot)]; });
  }

  SOLKERN_DEVICE int first_column() const { return group_.index() * kOwnColumns; }

  SOLKERN_DEVICE void add_tile() {
    shared().weight_ring.wait_until_filled(tile_);
    const Heads factors = of_own_rows(shared().factors);
    if (!__all_sync(kAllLanes, factors[0] == 1 && factors[1] == 1)) {
      update<kPanel>(sums_, [&](auto& sums, int) { sums.scale_rows(factors); });
      carry_factors_ = Heads::make([&](int slot) { return carry_factors_[slot] * factors[slot]; });
    }
    // One wgmma of 256 columns does not compile in a block that starts with 128 registers.
    if constexpr (kHasTensorMemory) {
      group_.start(product<0, kOwnColumns>());
    } else {
      constexpr int kHalf = kOwnColumns / 2;
      group_.start(product<0, kHalf>(), product<kHalf, kHalf>());
    }
    group_.wait(sums_);
  }

  template <int kFirst, int kCount>
  SOLKERN_DEVICE auto product() {
    const Shared::Rows& tokens = shared().tokens[Ring<kStages>::stage(tile_)];
    return add_product_to<kType, kTokens>(columns_of<kFirst, kCount>(sums_), from(shared().weights),
                                          transposed(tokens.latent, 0, first_column() + kFirst));
  }

  SOLKERN_DEVICE void release_tile() {
    shared().token_ring.release(tile_);
    shared().weight_ring.release(tile_++);
  }

  SOLKERN_DEVICE void end_segment(const TileNote& last) {
    Heads to_means{}, lses{};
    if (last.ends_piece)
      to_means = of_own_rows(shared().to_means), lses = of_own_rows(shared().lses);
    release_tile();
    const int warp = opaque(thread_index()) / kWarpSize - kWarpgroupWarps;
    WarpCarry& carries =
        static_cast<WarpCarry*>(p_.carries)[blockIdx.x * kOutputGroups * kWarpgroupWarps + warp];
    const int first_head = first_head_of_block(p_) + warp % kWarpgroupWarps * kHeads;
    for_each_panel([&](int first) {
      WarpResult<kPanel> result{sums_.template read<kPanel>(first), lses,
                                warp / kWarpgroupWarps * kOwnColumns + first,
                                first == 0 && warp < kWarpgroupWarps};
      auto& carry = carries[first / kPanel];
      if (last.index >= kTilesInSegment) carry.add_to(result.output, carry_factors_);
      if (!last.ends_piece) return carry.store(result.output);
      result.output.scale_rows(to_means);
      last.destination.store<kType>(p_, result, first_head);
    });
  }

  const Params& p_;
  Warpgroup& group_;
  Sums<kOwnColumns> sums_;
  Heads carry_factors_;  // The product of the segment's factors.
  uint32_t tile_ = 0;
};

// On Hopper the four warpgroups divide their 4 × 128 registers for a thread among them.
constexpr int kLoaderRegisters = 64;
constexpr int kWeigherRegisters = 112;
constexpr int kSummerRegisters = 168;

template <DType kType>
__global__ void __launch_bounds__(kBlockThreads, 1)
    mla_attend_in_warpgroups(const __grid_constant__ BlockParams p) {
  if (thread_index() == 0) {
    shared().token_ring.set_up(kWarpgroupWarps, kOutputGroups * kWarpgroupWarps);
    shared().weight_ring.set_up(kWarpgroupWarps, kOutputGroups * kWarpgroupWarps);
    shared().query_ring.set_up(kWarpgroupWarps, kWarpgroupWarps);
    if (p.box_rows > 0) prefetch_map(p.ckv_map), prefetch_map(p.kpe_map);
  }
  Warpgroup::set_up(shared().groups);
  follow_earlier_launch();
  const int role = warpgroup_index();
  if (role == 0) {
    if constexpr (!kHasTensorMemory) shrink_registers<kLoaderRegisters>();
    return Loader<kType>(p).run();
  }
  Warpgroup group(shared().groups, role - 1);
  if (group.index() < kOutputGroups) {
    if constexpr (!kHasTensorMemory) grow_registers<kSummerRegisters>();
    Summer<kType>(p, group).run();
  } else {
    if constexpr (!kHasTensorMemory) shrink_registers<kWeigherRegisters>();
    Weigher<kType>(p, group).run();
  }
  group.tear_down(shared().groups);
}

int64_t blocks_for_part(const Params& params) { return ceil_div(params.heads, kRows); }

int64_t most_units(const Params& params) {
  return ceil_div(params.most_tokens(), kTokens) + params.batch;
}

// Nearly as many as fit. If a few less divide the batch, sequences of one length need no merge.
int64_t parts_for(const DeviceInfo& device, const Params& params) {
  const int64_t most =
      std::clamp<int64_t>(device.multiprocessors / blocks_for_part(params), 1, most_units(params));
  for (int64_t parts = most; parts >= most - most / 24; --parts) {
    if (params.batch % parts == 0) return parts;
  }
  return most;
}

double cost(const DeviceInfo& device, const Params& params) {
  constexpr double kCostOfStart = 2;  // The queries come, and the pipeline fills.
  constexpr double kCostOfUnit = 1.5;
  const int64_t units = ceil_div(most_units(params), parts_for(device, params)) *
                        ceil_div(blocks_for_part(params), device.multiprocessors);
  return kCostOfMerge + kCostOfStart + kCostOfUnit * static_cast<double>(units);
}

void map_cache(BlockParams& params) {
  const int page_size = params.page_size.value();
  const int box_rows = std::gcd(page_size, kTokens);
  if (box_rows < kFewestBoxRows || params.fast_pages == 0 || is_float8(params)) return;
  const auto mapped = [&](const View<3>& cache, int columns) {
    return MappedTensor(
        cache.data, columns,
        {{page_size, cache.strides[1], box_rows}, {params.pages, cache.strides[0]}});
  };
  const MappedTensor ckv = mapped(params.ckv_cache, params.latent_size);
  const MappedTensor kpe = mapped(params.kpe_cache, params.rotary_size);
  if (!ckv.can_be_mapped() || !kpe.can_be_mapped()) return;
  params.ckv_map = ckv.encode();
  params.kpe_map = kpe.encode();
  params.box_rows = box_rows;
}

void launch(LaunchPlan& plan, const Params& given) {
  BlockParams params{given};
  params.head_groups = Divisor(blocks_for_part(params));
  params.prefetches = plan.choose(kPrefetchSetting, 1) == 1;
  const int64_t parts = parts_for(plan.device(), params);
  const int64_t blocks = parts * blocks_for_part(params);
  divide_into_parts(plan, params, parts);
  if (params.most_tokens() > kKeysInSegment)
    params.carries = plan.take<WarpCarry>(blocks, kOutputGroups * kWarpgroupWarps);
  if (plan.launches()) map_cache(params);
  const auto kernel = for_16_bit_type(params.q_nope.dtype, []<DType kType>() {
    return Kernel<BlockParams>{mla_attend_in_warpgroups<kType>, kBlockThreads, sizeof(Shared)};
  });
  plan.launch(kernel, blocks, params);
  if (parts > 1) launch_merge(plan, params);
}

const KernelRegistration kWarpgroups(kernels, {"warpgroups",
                                               [](const DeviceInfo& device, const Params&) {
                                                 return has_warpgroups(device);
                                               },
                                               cost, launch});

}  // namespace
}  // namespace solkern::cuda::mla::warpgroups
