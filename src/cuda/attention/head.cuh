// One head of one batch item, as a warp sees it: the steps that the attention kernels share.
#pragma once

#include "cuda/attention/item_scales.cuh"
#include "cuda/attention/masks.cuh"
#include "cuda/attention/softmax.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/predicated_load.cuh"
#include "cuda/tile/elements.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/store.cuh"

namespace solkern::cuda {

// Keeps the compiler from splitting an address into parts that each load must add up again.
template <class T>
SOLKERN_DEVICE T* opaque(T* pointer) {
  asm volatile("" : "+l"(pointer));
  return pointer;
}

// Head size 24 is one product of depth 16 and one of depth 8.
template <DType kType, int kSize, int kKeys>
class AttentionHead {
 public:
  static constexpr int kRows = kSize <= 64 ? 32 : 16;  // A warp's queries at one time.
  static constexpr int kBlocksOnMultiprocessor = kSize <= 24 ? 3 : 2;
  using Queries = RowValues<kRows>;
  using Scores = Accumulator<kRows, kKeys>;
  using Output = Accumulator<kRows, kSize>;
  // At head size 24, these cards' products take less time than the exponentials.
  static constexpr bool kUsesPolynomial = kIsHopperOrLater && kSize <= 24;

  struct KeysAndValues {
    StripTile<kKeys, kSize> k;
    StripTile<kKeys, kSize> v;
  };

  // Narrow outputs take fewer instructions through shared memory than by shuffles, and their rows
  // of an odd number of vectors meet no bank conflict.
  static constexpr bool kStagesOutput = kSize % kFragment != 0;
  struct OutputRows {
    alignas(16) uint32_t pairs[kAttentionWarps][kStagesOutput ? kRows : 1][kSize / 2];
  };

  SOLKERN_DEVICE explicit AttentionHead(const AttentionParams& p)
      : p_(p),
        item_(blockIdx.x / p.blocks_in_head / p.heads),
        first_column_(blockIdx.x / p.blocks_in_head % p.heads * p.head_size),
        scales_(p, item_),
        own_queries_(strips(p.q, p.queries) + 2 * lane_index()) {}

  // The block's first query.
  SOLKERN_DEVICE int first_query() const {
    return blockIdx.x % p_.blocks_in_head * p_.queries_in_block;
  }

  // Where the item's first row of this head's first strip is. `count` is the rows of each item.
  SOLKERN_DEVICE const uint16_t* strips(const Rows& rows, int count) const {
    return rows.data + static_cast<unsigned>(first_column_) / kVector * rows.stride +
           int64_t{item_ * count} * kVector;
  }

  // Eight rows of a strip are one square of a fragment, so they go straight to the registers.
  // Queries from `end` on are 0. A strip that the head lacks repeats the first: its keys are 0.
  SOLKERN_DEVICE Operand<kRows, kSize> load_queries(int first, int end) const {
    Operand<kRows, kSize> q{};
    const uint16_t* own = own_queries_ + int64_t{first} * kVector;
    const int rows = opaque(end - first - lane_row());
    SOLKERN_UNROLL
    for (int strip = 0; strip < kSize / kVector; ++strip) {
      const uint16_t* from = opaque(own + (has_strip(strip) ? strip * p_.q.stride : 0));
      SOLKERN_UNROLL
      for (int slot = 0; slot < Queries::kCount; ++slot) {
        q.fragments[slot / 2][strip / 2].squares[slot % 2][strip % 2] =
            load_global_if<uint32_t>(8 * slot < rows, from + 8 * kVector * slot);
      }
    }
    return q;
  }

  SOLKERN_DEVICE const ItemScales<kRows>& scales() const { return scales_; }

  SOLKERN_DEVICE bool has_strip(int strip) const {
    return strip == 0 || strip * kVector < p_.head_size;
  }

  SOLKERN_DEVICE Scores scores(const Operand<kRows, kSize>& q, const KeysAndValues& tile) const {
    Scores scores;
    add_product<kType, kSize>(scores, q, from(tile.k));
    return scores;
  }

  // Masks the tile that starts at `first_key`, and raises the shifts to its largest logits. Finding
  // those takes instructions, which leaves few for the polynomial.
  template <class Weights>
  SOLKERN_DEVICE Weights weigh(Scores& scores, Queries scales, int first_key,
                               Queries& shifts) const {
    scales = mask_keys(p_, item_, first_key, scores, scales);
    const auto exponents = raise_shifts<kType>(shifts, scores, scales, largest_in_lane(scores));
    constexpr auto kShare = kUsesPolynomial ? Polynomial::eighth_of_keys : Polynomial::none;
    return Weights::template of<kShare>(scores, exponents);
  }

  SOLKERN_DEVICE void store(Output& output, const Queries& totals, int first, int end,
                            OutputRows& staging) const {
    output.scale_rows(Queries::make([&](int slot) { return normaliser(totals[slot]); }));
    const int first_row = item_ * p_.queries + first;
    uint16_t* to = p_.output.data + first_row * p_.output.stride + first_column_;
    if constexpr (kStagesOutput) {
      store_through(staging, output, to, end - first);
    } else {
      store_rows<kType>(output, to, p_.output.stride, end - first, p_.head_size);
    }
    if (first_column_ == 0) scales_.store_of_output(first, end);
  }

 private:
  // Neighbouring lanes write neighbouring vectors of a row.
  SOLKERN_DEVICE void store_through(OutputRows& staging, const Output& output, uint16_t* to,
                                    int rows) const {
    constexpr unsigned kVectorsInRow = kSize / kVector;
    auto& own = staging.pairs[warp_index()];
    __syncwarp();
    SOLKERN_UNROLL
    for (int i = 0; i < Queries::kCount * Output::kAcross; ++i) {
      const int slot = i / Output::kAcross;
      const float* pair = output.pair(slot, i % Output::kAcross);
      own[Queries::row(slot)][i % Output::kAcross * 4 + lane_index() % 4] =
          pack<kType>(pair[0], pair[1]);
    }
    __syncwarp();
    SOLKERN_UNROLL
    for (unsigned first = 0; first < kRows * kVectorsInRow; first += kWarpSize) {
      const unsigned vector = first + lane_index();
      const int row = vector / kVectorsInRow;
      const int column = vector % kVectorsInRow * kVector;
      const uint4 words = reinterpret_cast<const uint4*>(own)[vector];
      if (row < rows && column < p_.head_size)
        store_global(to + (row * p_.output.stride + column), words);
    }
  }

  const AttentionParams& p_;
  int item_;
  int first_column_;
  ItemScales<kRows> scales_;
  const uint16_t* own_queries_;  // This lane's pair in the item's first square.
};

}  // namespace solkern::cuda
