// The part of the delta rule that needs no state, and so can be done for all chunks at once:
//   D[i,j] = exp(γᵢ − γⱼ) for j ≤ i;   A = K·Kᵀ ∘ D;   scores = Q·Kᵀ ∘ D
// and the exact inverse of each 16×16 diagonal block of I + diag(β)·A, by substitution in float32.
//
// A block of four or eight warps prepares one chunk for up to four value heads of one key head. A
// warp forms a 16×16 block of both products in registers, and decays it for each head in turn.
// Shared memory holds q, k, the norms, each head's gates and the blocks that are to be inverted.
//
// The first pass and the fused scans all call this, and must get the same bits from it. So a
// product that feeds a sum is written as __fmul_rn or fmaf, which the compiler may not contract.
#pragma once

#include "cuda/tile/decay.cuh"
#include "ops/gated_delta_rule/cuda/prepared_chunk.cuh"

namespace solkern::cuda {

inline constexpr int kTokensInLane = kChunk / kWarpSize;

SOLKERN_DEVICE int own_token(int i) { return kWarpSize * i + lane_index(); }

// What one value head needs in shared memory while its chunk is prepared.
struct HeadScratch {
  // One warp calls it.
  SOLKERN_DEVICE void load_gates(const DeltaKernelParams& p, const DeltaSequence& sequence,
                                 int64_t chunk, unsigned head) {
    RawGates raw[kTokensInLane];
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i)
      raw[i] = {p, sequence, chunk * kChunk + own_token(i), head};
    float own_g[kTokensInLane];
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      own_g[i] = raw[i].log_decay(p);
      beta[own_token(i)] = raw[i].beta(p);
    }
    gamma.accumulate(own_g);
    __syncwarp();
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      const LogDecay own = gamma.at[own_token(i)];
      d[own_token(i)] = p.variant.state_decay(LogDecay::of_step(own_g[i]), own);
      SOLKERN_UNROLL
      for (int block = 0; block < kBlocksInChunk - 1; ++block) {
        const LogDecay end = gamma.at[kFragment * (block + 1) - 1];
        since_block[block][own_token(i)] = (own.coarse - end.coarse) + (own.fine - end.fine);
      }
    }
  }

  SOLKERN_DEVICE void store_diagonal_block(int block, const FloatFragment& overlaps) {
    SOLKERN_UNROLL
    for (int square = 0; square < 3; ++square) {
      const float* pair = overlaps.pair((square + 1) / 2, square / 2);
      reinterpret_cast<float2*>(diagonal[block].squares[square])[lane_index()] = {pair[0], pair[1]};
    }
  }

  // Column c of a block's inverse is x[r] = β[r]·([r = c] − Σ over m < r of A[r,m]·x[m]). A lane
  // takes columns c and c + 8, of which the second starts with eight zeros.
  SOLKERN_DEVICE InverseColumns invert(int block, int column) const {
    const auto& squares = diagonal[block].squares;
    float own_beta[kFragment];  // Read as vectors: single words of two blocks would share a bank.
    SOLKERN_UNROLL
    for (int i = 0; i < kFragment; i += 4) {
      const uint4 four = load_shared(reinterpret_cast<const uint4&>(beta[kFragment * block + i]));
      memcpy(own_beta + i, &four, sizeof(four));
    }
    InverseColumns x;
    SOLKERN_UNROLL
    for (int row = 0; row < 8; ++row) {
      float sum = row == column ? 1 : 0;
      SOLKERN_UNROLL
      for (int m = 0; m < row; ++m) sum = fmaf(squares[0][row][m], x.upper_left[m], sum);
      x.upper_left[row] = __fmul_rn(own_beta[row], sum);
    }
    SOLKERN_UNROLL
    for (int row = 0; row < 8; ++row) {
      float left = 0;
      float right = row == column ? 1 : 0;
      SOLKERN_UNROLL
      for (int m = 0; m < 8; ++m) left = fmaf(squares[1][row][m], x.upper_left[m], left);
      SOLKERN_UNROLL
      for (int m = 0; m < row; ++m) {
        left = fmaf(squares[2][row][m], x.lower_left[m], left);
        right = fmaf(squares[2][row][m], x.lower_right[m], right);
      }
      x.lower_left[row] = __fmul_rn(own_beta[8 + row], left);
      x.lower_right[row] = __fmul_rn(own_beta[8 + row], right);
    }
    return x;
  }

  ChunkDecay<kChunk> gamma;
  LogDecay d[kChunk];
  // γ less its value at a block's last token. That token lies between any column of the block and
  // any later row, so one float each gives their difference without cancellation.
  alignas(16) float since_block[kBlocksInChunk - 1][kChunk];
  alignas(16) float beta[kChunk];
  // −A's diagonal blocks, each as its three lower 8×8 squares. The padding lets a warp read one
  // place of all four without a bank conflict.
  struct {
    alignas(16) float squares[3][8][8];
    float padding[4];
  } diagonal[kBlocksInChunk];
};

template <int kMostHeads>
struct PrepareScratch {
  HeadScratch heads[kMostHeads];
  alignas(16) float key_norm[kChunk];
  alignas(16) float query_norm[kChunk];  // With the scale.
  float key_squares[kChunk];
};

// Where the heads' results go: head n's is first[n · stride].
struct PreparedHeads {
  PreparedChunk* first;
  unsigned stride;
  int count;
};

template <DType kType, int kKeySize, int kMostHeads>
class ChunkPreparation {
 public:
  using Tile = SwizzledTile<kChunk, kKeySize>;

  SOLKERN_DEVICE ChunkPreparation(const DeltaKernelParams& p, const Tile& q, const Tile& k,
                                  PrepareScratch<kMostHeads>& scratch, PreparedHeads heads)
      : p_(p), q_(q), k_(k), scratch_(scratch), heads_(heads) {}

  // All threads call it, once q, k and the gates are there for all to see. Blocks that lie wholly
  // past `tokens` are left undefined.
  SOLKERN_DEVICE void run(int warps, int tokens) const {
    const int warp = uniform_warp_index();
    if (warp < kBlocksInChunk) {
      const Products products = multiply_on_diagonal(warp);
      if (kFragment * warp < tokens) decay_diagonal_block(products, warp);
    }
    __syncthreads();
    if (warp < heads_.count) {
      const int block = lane_index() / 8;
      const int column = lane_index() % 8;
      scratch_.heads[warp].invert(block, column).store(result(warp).inverses[block], column);
      store_factors(scratch_.heads[warp], result(warp));
    }
    // The other blocks are dealt out from the last warp down, since the first ones invert. A warp
    // that inverts alone takes none.
    const int workers = heads_.count == 1 ? warps - 1 : warps;
    const int worker = warps - 1 - warp;
    if (worker >= workers) return;
#pragma unroll 1
    for (int n = worker; n < strictly_lower_block(kBlocksInChunk, 0); n += workers) {
      const int row = n < 1 ? 1 : n < 3 ? 2 : 3;
      if (kFragment * row < tokens) decay_lower_block(row, n - strictly_lower_block(row, 0));
    }
  }

 private:
  struct Products {
    FloatFragment overlaps;  // −K·Kᵀ
    FloatFragment scores;    // Q·Kᵀ
  };

  SOLKERN_DEVICE PreparedChunk& result(int head) const {
    return heads_.first[head * heads_.stride];
  }

  // Also stores the norms of the block's tokens. Their squares are the diagonals of K·Kᵀ and Q·Qᵀ.
  SOLKERN_DEVICE Products multiply_on_diagonal(int block) const {
    const int first = kFragment * block;
    Products products;
    FloatFragment query_products;
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      const Fragment k = from(k_, first).template fragment<Side::left>(0, key);
      const Fragment q = from(q_, first).template fragment<Side::left>(0, key);
      multiply_add<kType>(products.overlaps, 0, 0, k, k);
      multiply_add<kType>(products.scores, 0, 0, q, k);
      multiply_add<kType>(query_products, 0, 0, q, q);
    }
    const bool holds_diagonal = lane_row() / 2 == lane_column() / 2;
    SOLKERN_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      if (!holds_diagonal) break;
      const auto diagonal_of = [&](const FloatFragment& sums) {
        return lane_row() % 2 == 0 ? sums.pair(slot, slot)[0] : sums.pair(slot, slot)[1];
      };
      const int token = first + RowValues<kFragment>::row(slot);
      const float key_squares = diagonal_of(products.overlaps);
      scratch_.key_norm[token] = norm_factor(p_, key_squares);
      scratch_.query_norm[token] = p_.scale * norm_factor(p_, diagonal_of(query_products));
      if constexpr (kType == DType::float16) scratch_.key_squares[token] = key_squares;
    }
    __syncwarp();
    return with_norms(products, block, block);
  }

  SOLKERN_DEVICE Products multiply(int row, int column) const {
    const int first_row = kFragment * row;
    Products products;
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      const Fragment right = from(k_, kFragment * column).template fragment<Side::right>(0, key);
      multiply_add<kType>(products.overlaps, 0, 0,
                          from(k_, first_row).template fragment<Side::left>(0, key), right);
      multiply_add<kType>(products.scores, 0, 0,
                          from(q_, first_row).template fragment<Side::left>(0, key), right);
    }
    return with_norms(products, row, column);
  }

  // The products are of q and k as they came. Their norms are applied here in float32, and so add
  // no rounding to 16 bits.
  SOLKERN_DEVICE Products with_norms(Products products, int row, int column) const {
    const int first_row = kFragment * row;
    const float* column_norm = scratch_.key_norm + kFragment * column;
    products.overlaps.for_each([&](float& value, Place at) {
      value = value * column_norm[at.column] * -scratch_.key_norm[first_row + at.row];
    });
    products.scores.for_each([&](float& value, Place at) {
      value = value * column_norm[at.column] * scratch_.query_norm[first_row + at.row];
    });
    return products;
  }

  SOLKERN_DEVICE void decay_lower_block(int row, int column) const {
    const Products products = multiply(row, column);
    SOLKERN_UNROLL
    for (int head = 0; head < kMostHeads; ++head) {
      if (head > 0 && head >= heads_.count) break;
      const float* since = scratch_.heads[head].since_block[column];
      Products decayed = products;
      decayed.overlaps.for_each([&](float& overlap, Place at) {
        const float decay =
            exp2(since[kFragment * row + at.row] - since[kFragment * column + at.column]);
        overlap = __fmul_rn(overlap, decay);
        decayed.scores.pair(at.slot, at.across)[at.in_pair] = __fmul_rn(products.scores[at], decay);
      });
      store_block(result(head).overlaps[strictly_lower_block(row, column)], decayed.overlaps);
      store_block(result(head).scores[lower_block(row, column)], decayed.scores);
    }
  }

  // Scores above the diagonal are replaced by 0 and not multiplied by it, as a later token may be
  // NaN. The substitution reads no overlap from there.
  SOLKERN_DEVICE void decay_diagonal_block(const Products& products, int block) const {
    SOLKERN_UNROLL
    for (int head = 0; head < kMostHeads; ++head) {
      if (head > 0 && head >= heads_.count) break;
      HeadScratch& scratch = scratch_.heads[head];
      const LogDecay* gamma = scratch.gamma.at + kFragment * block;
      FloatFragment overlaps;
      FloatFragment scores;
      scores.for_each([&](float& score, Place at) {
        if (at.across > at.slot) return;
        const float decay = gamma[at.row].since(gamma[at.column]);
        overlaps.pair(at.slot, at.across)[at.in_pair] = __fmul_rn(products.overlaps[at], decay);
        if (at.across < at.slot || at.column <= at.row)
          score = __fmul_rn(products.scores[at], decay);
      });
      scratch.store_diagonal_block(block, overlaps);
      store_block(result(head).scores[lower_block(block, block)], scores);
    }
  }

  SOLKERN_DEVICE void store_factors(const HeadScratch& scratch, PreparedChunk& to) const {
    const LogDecay last = scratch.d[kChunk - 1];
    SOLKERN_UNROLL
    for (int i = 0; i < kTokensInLane; ++i) {
      const int token = own_token(i);
      const LogDecay d = scratch.d[token];
      const float key_norm = scratch_.key_norm[token];
      to.recall[token] = key_norm * d.since();
      to.query[token] = scratch_.query_norm[token] * d.since();
      float update = key_norm * last.since(d);
      if constexpr (kType == DType::float16) {
        // A zero key adds nothing to the state, so its value must not take up float16's range.
        const float squares = scratch_.key_squares[token];
        const PowerOfTwo scale = PowerOfTwo::at_most(fminf(reciprocal_root(squares), 0x1p15F));
        to.key_scale[token] = static_cast<uint16_t>(pack<kType>(scale.value(), 0));
        update *= squares == 0 ? 0 : scale.reciprocal();
      }
      to.update[token] = update;
    }
    to.state_decay[lane_index()] = last.since();
  }

  const DeltaKernelParams& p_;
  const Tile& q_;
  const Tile& k_;
  PrepareScratch<kMostHeads>& scratch_;
  PreparedHeads heads_;
};

}  // namespace solkern::cuda
