// The part of the delta rule that is parallel over chunks:
//   D[i,j] = exp(γᵢ − γⱼ) for j ≤ i;   L = strictly lower part of diag(β)·(K·Kᵀ ∘ D)
// It leaves (I + L)⁻¹, Q·Kᵀ ∘ D and each token's factors for the scan.
//
// A block takes one chunk and key head, and forms K·Kᵀ and Q·Kᵀ once. Each warp then makes one
// value head's inverse or scores at a time. The inverse is exact: float32 substitution on the 16×16
// diagonal blocks, which products of split operands join.
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/decay.cuh"
#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kLowerBlocks = PreparedChunk::kLowerBlocks;

// Of q and k as they came. Their norms are factors of their own, and add no rounding.
struct Products {
  StoredFragments<FloatFragment> key_key[kLowerBlocks];
  StoredFragments<FloatFragment> query_key[kLowerBlocks];
  alignas(16) float key_norm[kChunk];
  alignas(16) float query_norm[kChunk];  // With the scale.
};

// One diagonal block in float32. The padding and the swap of halves keep banks apart, whether it is
// read by rows, by columns or as a register tile.
struct DiagonalBlock {
  SOLKERN_DEVICE float& at(int row, int column) { return values[row][column ^ (row & 2) << 2]; }

  SOLKERN_DEVICE void store(const FloatFragment& block) {
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i)
      pair(i / 2, i % 2) = *reinterpret_cast<const float2*>(block.pair(i / 2, i % 2));
  }

  SOLKERN_DEVICE FloatFragment load() {
    FloatFragment block;
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i)
      *reinterpret_cast<float2*>(block.pair(i / 2, i % 2)) = pair(i / 2, i % 2);
    return block;
  }

  SOLKERN_DEVICE float2& pair(int slot, int across) {
    return reinterpret_cast<float2&>(
        at(RowValues<kFragment>::row(slot), 8 * across + lane_column()));
  }

  alignas(16) float values[kFragment + 1][kFragment];
};

struct WarpScratch {
  ChunkDecay<kChunk> decay;
  float row_factor[kChunk];  // Of L: β and the key's norm.
  DiagonalBlock diagonal[kBlocksInChunk];
};

template <int kKeySize>
struct Shared {
  union {
    struct {
      SwizzledTile<kChunk, kKeySize> q;
      SwizzledTile<kChunk, kKeySize> k;
    };
    WarpScratch scratch[kWarps];
  };
  Products products;
};

// Warp w takes row w of K·Kᵀ and row 3 − w of Q·Kᵀ, which makes five blocks for each.
template <DType kType, int kKeySize>
SOLKERN_DEVICE void form_products(const Params& p, Shared<kKeySize>& shared) {
  const auto form_row = [&](const auto& tile, int row, StoredFragments<FloatFragment>* blocks,
                            float* norms, float scale) {
    const auto left =
        Operand<kFragment, kKeySize>::template load<Side::left>(from(tile, kFragment * row));
    for (int column = 0; column <= row; ++column) {
      FloatFragment block;
      add_product<kType, kKeySize>(block, left, from(shared.k, kFragment * column));
      blocks[lower_block(row, column)].store(block);
    }
    FloatFragment squares;
    add_product<kType, kKeySize>(squares, left, left);
    squares.for_each([&](float value, Place at) {
      if (at.slot == at.across && at.row == at.column) {
        norms[kFragment * row + at.row] = scale * norm_factor(p, value);
      }
    });
  };
  Products& to = shared.products;
  form_row(shared.k, warp_index(), to.key_key, to.key_norm, 1);
  form_row(shared.q, kBlocksInChunk - 1 - warp_index(), to.query_key, to.query_norm, p.scale);
}

// One value head's part of the chunk, in one warp.
class Head {
 public:
  SOLKERN_DEVICE Head(const Params& p, const Products& products, WarpScratch& scratch,
                      const DeltaSequence& sequence, int64_t chunk, unsigned head)
      : p_(p),
        products_(products),
        scratch_(scratch),
        prepared_(sequence.prepared(p, chunk, head)) {
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      g_[i] = sequence.gate(p.g, chunk * kChunk + own_token(i), head);
      beta_[i] = sequence.gate(p.beta, chunk * kChunk + own_token(i), head);
    }
    __syncwarp();  // The scratch is free.
    scratch.decay.accumulate(g_);
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      scratch.row_factor[own_token(i)] = beta_[i] * products.key_norm[own_token(i)];
    }
    __syncwarp();
  }

  // T[i,j] = −(Σ over j < m ≤ i of T[i,m]·L[m,j])·T[j,j], from the diagonal leftwards.
  SOLKERN_DEVICE void store_inverse() {
    invert_diagonal_blocks();
    SOLKERN_UNROLL
    for (int i = 0; i < kBlocksInChunk; ++i) {
      HighLow row[kBlocksInChunk];
      row[i] = inverted_diagonal(i);
      SOLKERN_UNROLL
      for (int j = i - 1; j >= 0; --j) {
        FloatFragment sum;
        SOLKERN_UNROLL
        for (int m = j + 1; m <= i; ++m)
          multiply_add(sum, 0, row[m], HighLow::of(l(m, j)).transposed());
        sum.scale_rows(RowValues<kFragment>::all(-1));
        FloatFragment block;
        multiply_add(block, 0, HighLow::of(sum), inverted_diagonal(j).transposed());
        row[j] = HighLow::of(block);
      }
      SOLKERN_UNROLL
      for (int j = 0; j <= i; ++j)
        as_split(prepared_.triangles.inverse[lower_block(i, j)]).store(row[j]);
      __syncwarp();  // Or the compiler keeps every block of L for later rows, and runs out of
                     // registers.
    }
  }

  SOLKERN_DEVICE void store_scores() const {
    for (int i = 0; i < kBlocksInChunk; ++i) {
      for (int j = 0; j <= i; ++j) {
        as_split(prepared_.triangles.scores[lower_block(i, j)])
            .store(HighLow::of(decayed(products_.query_key, products_.query_norm, i, j)));
      }
    }
  }

  // With d = γ, or in the benchmark's variant d = g.
  SOLKERN_DEVICE void store_factors() const {
    const float last_g = __shfl_sync(kAllLanes, g_[kOwnTokens - 1], kWarpSize - 1);
    const LogDecay last =
        p_.is_benchmark ? LogDecay::of_step(last_g) : scratch_.decay.at[kChunk - 1];
    PreparedChunk::Factors& to = prepared_.factors;
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      const int token = own_token(i);
      const LogDecay d = p_.is_benchmark ? LogDecay::of_step(g_[i]) : scratch_.decay.at[token];
      to.beta[token] = beta_[i];
      to.recall[token] = scratch_.row_factor[token] * d.since();
      to.query[token] = products_.query_norm[token] * d.since();
      to.update[token] = products_.key_norm[token] * last.since(d);
    }
    to.state[lane_index()] = last.since();
  }

 private:
  static constexpr int kOwnTokens = kChunk / kWarpSize;

  static SOLKERN_DEVICE int own_token(int i) { return kWarpSize * i + lane_index(); }

  SOLKERN_DEVICE FloatFragment decayed(const StoredFragments<FloatFragment>* blocks,
                                       const float* row_factors, int i, int j) const {
    FloatFragment block = blocks[lower_block(i, j)].load();
    block.for_each([&](float& value, Place at) {
      value *= row_factors[kFragment * i + at.row] * products_.key_norm[kFragment * j + at.column];
    });
    return scratch_.decay.apply(block, kFragment * i, kFragment * j);
  }

  // A block of L, but with its diagonal too.
  SOLKERN_DEVICE FloatFragment l(int i, int j) const {
    return decayed(products_.key_key, scratch_.row_factor, i, j);
  }

  // Each half of the warp takes a block at a time, and each lane a column of its inverse.
  SOLKERN_DEVICE void invert_diagonal_blocks() {
    for (int i = 0; i < kBlocksInChunk; ++i) scratch_.diagonal[i].store(l(i, i));
    __syncwarp();
    const int column = lane_index() % kFragment;
#pragma unroll 1
    for (int pair = 0; pair < kBlocksInChunk; pair += 2) {
      DiagonalBlock& block = scratch_.diagonal[pair + lane_index() / kFragment];
      float x[kFragment];
      SOLKERN_UNROLL
      for (int row = 0; row < kFragment; ++row) {
        x[row] = row == column ? 1 : 0;
        SOLKERN_UNROLL
        for (int m = 0; m < row; ++m) x[row] -= block.at(row, m) * x[m];
      }
      __syncwarp();
      SOLKERN_UNROLL
      for (int row = 0; row < kFragment; ++row) block.at(row, column) = x[row];
    }
    __syncwarp();
  }

  SOLKERN_DEVICE HighLow inverted_diagonal(int i) const {
    return HighLow::of(scratch_.diagonal[i].load());
  }

  const Params& p_;
  const Products& products_;
  WarpScratch& scratch_;
  PreparedChunk& prepared_;
  float g_[kOwnTokens];
  float beta_[kOwnTokens];
};

template <DType kType, int kKeySize>
__global__ void __launch_bounds__(kThreads, 3) delta_prepare(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const unsigned key_head = blockIdx.x % p.key_heads;
  const DeltaSequence sequence = DeltaSequence::of_chunk(p, blockIdx.x / p.key_heads);
  const int64_t chunk = blockIdx.x / p.key_heads - sequence.first_chunk;
  if (sequence.length <= 1 || chunk < 0 || sequence.tokens_in(chunk) <= 0) return;

  auto& shared = shared_memory<Shared<kKeySize>>();
  shared.k.template fetch<kThreads>(sequence.rows(p.k, chunk, key_head));
  shared.q.template fetch<kThreads>(sequence.rows(p.q, chunk, key_head));
  commit_copies();
  const unsigned heads = p.value_heads / p.key_heads;
  for (unsigned n = warp_index(); n < heads; n += kWarps) {
    sequence.prefetch_gates(p, chunk, value_head_of(p, key_head, n));
  }
  wait_for_copies<0>();
  __syncthreads();
  form_products<kType>(p, shared);
  __syncthreads();

  for (unsigned task = warp_index(); task < 2 * heads; task += kWarps) {
    Head head(p, shared.products, shared.scratch[warp_index()], sequence, chunk,
              value_head_of(p, key_head, task % heads));
    if (task < heads) {
      head.store_inverse();
    } else {
      head.store_scores();
      head.store_factors();
    }
  }
}

}  // namespace

Kernel<Params> delta_prepare_kernel(DType dtype, int64_t key_size) {
  return for_type_and_depth(dtype, key_size, []<DType kType, int kKeySize>() {
    return Kernel<Params>{delta_prepare<kType, kKeySize>, kThreads, sizeof(Shared<kKeySize>)};
  });
}

}  // namespace solkern::cuda
