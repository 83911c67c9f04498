// Mamba-2's scan, chunk by chunk. With D[i,j] = exp(a·(dt[j+1] + … + dt[i])):
//   Yᵀ = h·Cᵀ·diag(decay since the start) + Xᵀ·((C·Bᵀ ∘ D)·diag(dt))ᵀ + d∘Xᵀ
//   h ← (the chunk's decay)·h + Xᵀ·diag(dt ∘ decay until the end)·B
//
// A block walks one sequence with 64 columns of one head, while the next chunk's B, C and X arrive.
// Its warps share the forming of the scores. Each keeps 16 rows of h in registers, so that h is a
// left operand. A chunk also ends where seq_idx changes, so each part gets the bits that it would
// alone.
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/activations.cuh"
#include "cuda/tile/decay.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/state_tile.cuh"
#include "cuda/tile/store.cuh"
#include "ops/ssd_scan/cuda/kernel.h"

namespace solkern::cuda {
namespace {

using Params = SsdScanKernelParams;
constexpr int kChunk = 64;
constexpr int kBlocks = kChunk / kFragment;
constexpr int kWarps = Params::kColumns / kFragment;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kOwnTokens = kChunk / kWarpSize;

struct Chunk {
  int64_t start;
  int length;  // 0 after the last.
  bool resets;
  float dt[kOwnTokens];  // As they came, for tokens lane and lane + 32.
};

// Each warp works these out for itself, which takes less time than a barrier would.
struct Factors {
  ChunkDecay<kChunk> decay;
  float dt[kChunk];
  float from_state[kChunk];
  float to_state[kChunk];  // With dt.
};

template <DType kType, int kStateSize>
class Scan {
 public:
  struct Stage {
    SwizzledTile<kChunk, kStateSize> b;
    SwizzledTile<kChunk, kStateSize> c;
    SwizzledTile<kChunk, Params::kColumns> x;
  };
  struct Shared {
    Stage stages[2];
    StoredFragments<Fragment> scores[lower_block(kBlocks, 0)];
    Factors factors[kWarps];
  };

  SOLKERN_DEVICE explicit Scan(const Params& p)
      : p_(p),
        sequence_(blockIdx.x / p.column_groups / p.heads),
        head_(blockIdx.x / p.column_groups % p.heads),
        first_column_(blockIdx.x % p.column_groups * Params::kColumns),
        tokens_(TokenRange::of_sequence(p.cu_seqlens, p.tokens, sequence_)) {
    d_ = RowValues<kFragment>::make([&](int slot) {
      return load_float_or(0, p.d, head_,
                           min(own_column() + RowValues<kFragment>::row(slot), p.head_size - 1));
    });
  }

  SOLKERN_DEVICE void run() {
    Chunk chunk = fetch(tokens_.start, shared().stages[0]);
    for_stored(p_.initial_state, [](float& own, const float& stored) { own = stored; });
    for (int stage = 0; chunk.length > 0; stage ^= 1) {
      wait_for_copies<0>();
      __syncthreads();
      const Chunk next = fetch(chunk.start + chunk.length, shared().stages[stage ^ 1]);
      const Stage& tiles = shared().stages[stage];
      if (chunk.resets) state_ = {};
      form_factors(chunk);
      form_scores(tiles);
      Accumulator<kFragment, kChunk> y;
      add_product<kType, kStateSize>(y, rounded<kType>(state_), from(tiles.c));
      y.scale_columns(factors().from_state);
      const auto x = Operand<kFragment, kChunk>::load<Side::left>(
          transposed(tiles.x, 0, kFragment * warp_index()));
      update_state(x, tiles);
      __syncthreads();
      finish_output(chunk, x, y);
      chunk = next;
    }
    for_stored(p_.final_state, [](float own, float& stored) { stored = own; });
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
  static SOLKERN_DEVICE Factors& factors() { return shared().factors[warp_index()]; }
  SOLKERN_DEVICE int own_column() const { return first_column_ + kFragment * warp_index(); }

  template <class Visitor>
  SOLKERN_DEVICE void for_stored(const View<4>& states, Visitor visit) {
    if (states.data == nullptr) return;
    visit_stored(state_, address_of<float>(states, sequence_, head_, own_column()),
                 states.strides[2], states.strides[3], p_.head_size - own_column(), p_.state_size,
                 visit);
  }

  SOLKERN_DEVICE bool changes_at(int64_t token) const {
    return token > tokens_.start && token < tokens_.end() &&
           load_index(p_.seq_idx, tokens_.item, token) !=
               load_index(p_.seq_idx, tokens_.item, token - 1);
  }

  SOLKERN_DEVICE Chunk fetch(int64_t start, Stage& to) const {
    Chunk chunk{start, static_cast<int>(min(tokens_.end() - start, int64_t{kChunk}))};
    if (chunk.length == 0) return chunk;
    if (p_.seq_idx.data != nullptr) {
      const uint64_t changes =
          __ballot_sync(kAllLanes, changes_at(start + lane_index())) |
          uint64_t{__ballot_sync(kAllLanes, changes_at(start + kWarpSize + lane_index()))}
              << kWarpSize;
      chunk.resets = (changes & 1) != 0;
      if (changes > 1) chunk.length = __ffsll(static_cast<long long>(changes >> 1));
    }
    const auto rows = [&](const View<4>& view, unsigned index, int column) {
      return GlobalRows{address_of<uint16_t>(view, tokens_.item, start, index) + column,
                        view.strides[1], chunk.length};
    };
    to.b.template fetch<kThreads>(rows(p_.b, head_ / p_.heads_in_group, 0));
    to.c.template fetch<kThreads>(rows(p_.c, head_ / p_.heads_in_group, 0));
    to.x.template fetch<kThreads>(rows(p_.x, head_, first_column_));
    commit_copies();
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      const int token = kWarpSize * i + lane_index();
      if (token < chunk.length) chunk.dt[i] = load_float(p_.dt, tokens_.item, start + token, head_);
    }
    return chunk;
  }

  SOLKERN_DEVICE void form_factors(const Chunk& chunk) const {
    Factors& f = factors();
    float dt[kOwnTokens];
    float log_steps[kOwnTokens];
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      float step = chunk.dt[i] + dt_bias_;
      if (p_.dt_softplus) step = softplus(step);
      step = step < p_.dt_min ? p_.dt_min : step > p_.dt_max ? p_.dt_max : step;
      const bool is_token = kWarpSize * i + lane_index() < chunk.length;
      dt[i] = is_token ? step : 0;
      log_steps[i] = is_token ? step * a_ : 0;
    }
    f.decay.accumulate(log_steps);
    __syncwarp();
    SOLKERN_UNROLL
    for (int i = 0; i < kOwnTokens; ++i) {
      const int token = kWarpSize * i + lane_index();
      f.dt[token] = dt[i];
      f.from_state[token] = f.decay.at[token].since();
      f.to_state[token] = dt[i] * f.decay.at[kChunk - 1].since(f.decay.at[token]);
    }
    __syncwarp();
  }

  // The warps take the lower blocks in turn.
  static SOLKERN_DEVICE void form_scores(const Stage& tiles) {
    for (int index = warp_index(); index < lower_block(kBlocks, 0); index += kWarps) {
      const int i = index < 3 ? min(index, 1) : index < 6 ? 2 : 3;
      const int j = index - lower_block(i, 0);
      FloatFragment gram;
      add_product<kType, kStateSize>(gram, from(tiles.c, kFragment * i),
                                     from(tiles.b, kFragment * j));
      gram.scale_columns(factors().dt + kFragment * j);
      shared().scores[index].store(
          narrow<kType>(factors().decay.apply(gram, kFragment * i, kFragment * j)));
    }
  }

  SOLKERN_DEVICE void update_state(const Operand<kFragment, kChunk>& x, const Stage& tiles) {
    state_.scale_rows(RowValues<kFragment>::all(factors().from_state[kChunk - 1]));
    SOLKERN_UNROLL
    for (int j = 0; j < kBlocks; ++j) {
      FloatFragment input = widen<kType>(x.fragments[0][j]);
      input.scale_columns(factors().to_state + kFragment * j);
      add_product<kType, kFragment>(state_, rounded<kType>(input),
                                    transposed(tiles.b, kFragment * j));
    }
  }

  SOLKERN_DEVICE void finish_output(const Chunk& chunk, const Operand<kFragment, kChunk>& x,
                                    Accumulator<kFragment, kChunk>& y) const {
    SOLKERN_UNROLL
    for (int i = 0; i < kBlocks; ++i) {
      SOLKERN_UNROLL
      for (int j = 0; j <= i; ++j) {
        multiply_add<kType>(y, 0, kFragment * i, x.fragments[0][j],
                            shared().scores[lower_block(i, j)].load());
      }
      FloatFragment output = y.block(0, kFragment * i);
      const FloatFragment input = widen<kType>(x.fragments[0][i]);
      output.for_each([&](float& value, Place at) { value = fmaf(d_[at.slot], input[at], value); });
      const auto rows_in = [&](const View<4>& view) {
        return address_of<uint16_t>(view, tokens_.item, chunk.start + kFragment * i, head_) +
               own_column();
      };
      const int rows = chunk.length - kFragment * i;
      if (p_.z.data != nullptr) {
        const FloatFragment z =
            widen<kType>(load_rows(rows_in(p_.z), p_.z.strides[1], rows).transposed());
        output.for_each([&](float& value, Place at) { value *= silu(z[at]); });
      }
      store_rows(narrow<kType>(output).transposed(), rows_in(p_.output), p_.output.strides[1],
                 rows);
    }
  }

  const Params& p_;
  unsigned sequence_;
  unsigned head_;
  int first_column_;
  TokenRange tokens_;
  float a_ = load_float(p_.a, head_);
  float dt_bias_ = load_float_or(0, p_.dt_bias, head_);
  RowValues<kFragment> d_;
  Accumulator<kFragment, kStateSize> state_;
};

template <DType kType, int kStateSize>
__global__ void __launch_bounds__(kThreads, 1) ssd_scan(const __grid_constant__ Params p) {
  follow_earlier_launch();
  Scan<kType, kStateSize>(p).run();
}

}  // namespace

Kernel<Params> ssd_scan_kernel(DType dtype, int64_t state_size) {
  return for_type_and_depth(dtype, state_size, []<DType kType, int kStateSize>() {
    return Kernel<Params>{ssd_scan<kType, kStateSize>, kThreads,
                          sizeof(typename Scan<kType, kStateSize>::Shared)};
  });
}

}  // namespace solkern::cuda
