// What the warps of warpgroups.cu share, and the three kinds of warp that prepare its operands.
#pragma once

#include "cuda/runtime/divisor.h"
#include "cuda/tile/causal.cuh"
#include "cuda/warpgroup/ring.cuh"
#include "cuda/warpgroup/tile_copies.cuh"
#include "ops/ssd_diagonal/cuda/head_decay.cuh"
#include "ops/ssd_diagonal/cuda/kernels.h"

namespace solkern::cuda::ssd::streamed {

inline constexpr DType kType = DType::bfloat16;
inline constexpr int kPanel = SsdDiagonalCall::kPanel;
inline constexpr int kLength = 128;
inline constexpr int kGroups = kLength / kWarpgroupRows;
inline constexpr int kProductWarps = kGroups * kWarpgroupWarps;
inline constexpr int kCheckWarps = 2;
inline constexpr int kTensorMemoryColumns = kLength + kLength / 2 + kPanel;

using Tile = AlignedTile<kLength, kPanel>;

struct Params {
  // Their coordinates are (column, head or group, token, chunk, batch item).
  TensorMap x, b, c, output;
  View<4> a;
  // The digits of a panel's index, from the lowest. The rest is its batch item.
  Divisor panels_in_head, heads_in_group, groups, chunks;
  unsigned panels;
  unsigned panels_in_block;
  int state_panels;
  int length;
};

// One of the block's panels of x, which are numbered from 0.
struct Panel {
  static SOLKERN_DEVICE unsigned count(const Params& p) {
    return min(p.panels_in_block, p.panels - blockIdx.x * p.panels_in_block);
  }

  SOLKERN_DEVICE Panel(const Params& p, unsigned number) {
    unsigned index = blockIdx.x * p.panels_in_block + number;
    column = kPanel * p.panels_in_head.take_remainder(index);
    const int head_in_group = p.heads_in_group.take_remainder(index);
    group = p.groups.take_remainder(index);
    chunk = p.chunks.take_remainder(index);
    batch_item = index;
    head = group * p.heads_in_group.value() + head_in_group;
    starts_head = number == 0 || column == 0;
    starts_group = number == 0 || (column == 0 && head_in_group == 0);
  }

  int batch_item, chunk, group, head, column;
  bool starts_head, starts_group;
};

// Where a panel of x held NaN or infinity.
struct NonFinite {
  uint8_t first_tokens[kPanel];  // For each column, or kLength. Only if `is_found`.
  bool is_found;
};

struct Shared {
  static constexpr int kGramStages = 2;
  static constexpr int kStages = 6;
  static constexpr int kDecayStages = 4;
  static_assert(kStages % kCheckWarps == 0,
                "a warp must see each use of the stages that it checks");

  static SOLKERN_DEVICE Shared& get() { return shared_memory<Shared>(); }

  // One thread calls this.
  SOLKERN_DEVICE void set_up() {
    gram_ring.set_up(1, kProductWarps);
    x_ring.set_up(1, kProductWarps);
    checked.set_up(1, 1);
    decay_ring.set_up(1, kProductWarps);
  }

  struct {
    Tile c, b;
  } gram_tiles[kGramStages];  // For one panel of the state.
  Tile x[kStages];
  AlignedTile<kFragment, kPanel> outputs[kProductWarps][2];
  HeadDecay<kLength> decays[kDecayStages];
  NonFinite non_finite[kStages];
  Ring<kGramStages> gram_ring;
  Ring<kStages> x_ring;
  Ring<kStages> checked;  // It follows x_ring, and is never freed itself.
  Ring<kDecayStages> decay_ring;
  WarpgroupStorage<kGroups, kTensorMemoryColumns> groups;
};

// One thread calls this.
SOLKERN_DEVICE void fetch_tiles(const Params& p) {
  Shared& shared = Shared::get();
  uint32_t gram_item = 0;
  for (unsigned n = 0; n < Panel::count(p); ++n) {
    const Panel panel(p, n);
    for (int i = 0; panel.starts_group && i < p.state_panels; ++i, ++gram_item) {
      auto& to = shared.gram_tiles[shared.gram_ring.stage(gram_item)];
      shared.gram_ring.wait_until_free(gram_item);
      uint64_t* barrier = shared.gram_ring.expect_bytes(gram_item, sizeof(to));
      rows_of(to.c).fetch(p.c, barrier, kPanel * i, panel.group, 0, panel.chunk, panel.batch_item);
      rows_of(to.b).fetch(p.b, barrier, kPanel * i, panel.group, 0, panel.chunk, panel.batch_item);
    }
    shared.x_ring.wait_until_free(n);
    rows_of(shared.x[shared.x_ring.stage(n)])
        .fetch<Caching::EVICT_FIRST>(p.x, shared.x_ring.expect_bytes(n, sizeof(Tile)), panel.column,
                                     panel.head, 0, panel.chunk, panel.batch_item);
  }
}

SOLKERN_DEVICE void sum_decays(const Params& p) {
  Shared& shared = Shared::get();
  uint32_t item = 0;
  for (unsigned n = 0; n < Panel::count(p); ++n) {
    const Panel panel(p, n);
    if (!panel.starts_head) continue;
    RawFloat steps[kLength / kWarpSize];
    SOLKERN_UNROLL
    for (int i = 0; i < kLength / kWarpSize; ++i) {
      const int token = kWarpSize * i + lane_index();  // The formula never uses the first's step.
      steps[i] = RawFloat::load_if(token > 0 && token < p.length, p.a, panel.batch_item, panel.head,
                                   panel.chunk, token);
    }
    shared.decay_ring.wait_until_free(item);
    shared.decays[shared.decay_ring.stage(item)].fill(steps);
    shared.decay_ring.mark_filled(item++);
  }
}

// Each lane has two columns.
SOLKERN_DEVICE void take_out_non_finite(const Tile& x, NonFinite& found) {
  constexpr uint32_t kExponent = 0x7F80;
  int firsts[2] = {kLength, kLength};
#pragma unroll 1
  for (int token = kLength - 1; token >= 0; --token) {
    const uint32_t address = x.address(0, 0, token, 2 * lane_index());
    uint32_t pair = *static_cast<const uint32_t*>(__cvta_shared_to_generic(address));
    SOLKERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      if ((pair >> 16 * i & kExponent) != kExponent) continue;
      firsts[i] = token;
      pair &= ~(kExponent << 16 * i);
    }
    store_shared_word(address, pair);
  }
  SOLKERN_UNROLL
  for (int i = 0; i < 2; ++i) found.first_tokens[2 * lane_index() + i] = firsts[i];
  fence_for_async_readers();
}

// A product also multiplies x by the zeros above the diagonal, which would carry NaN and infinity
// to earlier tokens. So these are taken out of x here, and put into the output from their own token
// on. The warps take the panels in turn.
SOLKERN_DEVICE void check_panels(const Params& p, int warp) {
  constexpr int kAtOnce = 16;
  Shared& shared = Shared::get();
  for (unsigned n = warp; n < Panel::count(p); n += kCheckWarps) {
    const Tile& x = shared.x[shared.x_ring.stage(n)];
    NonFinite& non_finite = shared.non_finite[shared.x_ring.stage(n)];
    using Part = StoredFragments<Operand<kFragment, kAtOnce * kFragment>>;
    shared.x_ring.wait_until_filled(n);
    bool is_found = false;
    for (const Part& part : reinterpret_cast<const Part(&)[sizeof(x) / sizeof(Part)]>(x))
      is_found |= may_be_non_finite<kType>(part.load().fragments[0]);
    __syncwarp();
    if (is_found) take_out_non_finite(x, non_finite);
    if (lane_index() == 0) non_finite.is_found = is_found;
    shared.checked.mark_filled(n);
  }
}

}  // namespace solkern::cuda::ssd::streamed
