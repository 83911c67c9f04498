// The part of the delta rule that goes from chunk to chunk:
//   U = (I + L)⁻¹ · diag(β) · (V − diag(exp d)·K·S)
//   O = diag(exp d)·Q·S + (Q·Kᵀ ∘ D)·U
//   S ← exp(d₆₃)·S + (diag(exp(d₆₃ − d))·K)ᵀ·U
//
// All three are computed transposed, so that a warp keeps 16 value columns of S, U and O in
// registers and each result is the next product's left operand. A block's warps share only what
// they read. Each chunk has two phases, and what one phase reads is fetched during the other. With
// alike keys U is a small difference of large terms, so its products have split operands.
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/memory.cuh"
#include "cuda/tile/object_copy.cuh"
#include "cuda/tile/store.cuh"
#include "ops/gated_delta_rule/cuda/state.cuh"

namespace solkern::cuda {
namespace {

using Params = DeltaKernelParams;
using Tokens = Accumulator<kFragment, kChunk>;

template <DType kType, int kKeySize, int kColumns>
class Scan {
 public:
  static constexpr int kThreads = kColumns / kFragment * kWarpSize;

  // Both phases read k and the factors, so those have two places.
  struct Shared {
    SwizzledTile<kChunk, kKeySize> k[2];
    SwizzledTile<kChunk, kKeySize> q;
    SwizzledTile<kChunk, kColumns> v;
    PreparedChunk::Factors factors[2];
    PreparedChunk::Triangles triangles;
    ObjectCopy<kThreads> prepared_copy;  // Of the factors and the triangles in turn.
  };

  SOLKERN_DEVICE Scan(const Params& p, const DeltaTask& task, DeltaState<kKeySize>& state)
      : p_(p), task_(task), sequence_(task.sequence), state_(state) {}

  SOLKERN_DEVICE void run() {
    const auto chunks = static_cast<int>((sequence_.length + kChunk - 1) / kChunk);
    shared().prepared_copy.set_up();
    fetch_inputs(0);
    state_.load(p_, task_);
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const PreparedChunk::Factors& factors = shared().factors[chunk % 2];
      const auto& k = shared().k[chunk % 2];
      const bool is_last = chunk + 1 == chunks;

      shared().prepared_copy.template wait_with_others<0>();
      shared().prepared_copy.start(shared().triangles,
                                   sequence_.prepared(p_, chunk, task_.head).triangles);
      commit_copies();
      Tokens recalled;
      Tokens output;
      if (chunk > 0 || p_.initial_state.data != nullptr) read_state(k, recalled, output);
      output.scale_columns(factors.query);
      HighLow u[kBlocksInChunk];
      form_residuals(factors, recalled, u);

      shared().prepared_copy.template wait_with_others<1>();
      if (!is_last) fetch_inputs(opaque(chunk + 1));
      solve_and_store_output(opaque(chunk), factors, u, output);
      if (!is_last || p_.final_state.data != nullptr) update_state(factors, k, u);
    }
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  SOLKERN_DEVICE void fetch_inputs(int chunk) const {
    shared().k[chunk % 2].template fetch<kThreads>(sequence_.rows(p_.k, chunk, task_.key_head));
    shared().q.template fetch<kThreads>(sequence_.rows(p_.q, chunk, task_.key_head));
    shared().v.template fetch<kThreads>(
        sequence_.rows(p_.v, chunk, task_.head, task_.first_column));
    shared().prepared_copy.start(shared().factors[chunk % 2],
                                 sequence_.prepared(p_, chunk, task_.head).factors);
    commit_copies();
    // The first pass left the rest in L2, but v comes from memory and needs a whole chunk's lead.
    const GlobalRows later = sequence_.rows(p_.v, chunk + 1, task_.head, task_.first_column);
    constexpr int kPiecesInRow = kThreads / kChunk;
    const int row = thread_index() / kPiecesInRow;
    if (row < later.rows)
      prefetch_to_l2(later.data + row * later.stride + thread_index() % kPiecesInRow * 32);
  }

  // (K·S)ᵀ and (Q·S)ᵀ
  SOLKERN_DEVICE void read_state(const SwizzledTile<kChunk, kKeySize>& k, Tokens& recalled,
                                 Tokens& output) const {
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      const Operand<kFragment, kFragment> s = {{{narrow<kType>(state_.block(0, key))}}};
      add_product<kType, kFragment>(recalled, s, from(k, 0, key));
      add_product<kType, kFragment>(output, s, from(shared().q, 0, key));
    }
  }

  // (diag(β)·(V − diag(exp d)·K·S))ᵀ
  static SOLKERN_DEVICE void form_residuals(const PreparedChunk::Factors& factors,
                                            const Tokens& recalled, HighLow (&u)[kBlocksInChunk]) {
    const auto values = transposed(shared().v, 0, kFragment * warp_index());
    SOLKERN_UNROLL
    for (int first = 0; first < kChunk; first += kFragment) {
      const FloatFragment ks = recalled.block(0, first);
      FloatFragment residual = widen<kType>(values.template fragment<Side::left>(0, first));
      residual.for_each([&](float& v, Place at) {
        const int token = first + at.column;
        v = fmaf(-factors.recall[token], ks[at], __fmul_rn(factors.beta[token], v));
      });
      u[first / kFragment] = HighLow::of(residual);
    }
  }

  // FloatFragment i of U needs the residuals up to i, so from the last block down each can replace
  // its own.
  SOLKERN_DEVICE void solve_and_store_output(int chunk, const PreparedChunk::Factors& factors,
                                             HighLow (&u)[kBlocksInChunk], Tokens& output) const {
    auto& triangles = shared().triangles;
    SOLKERN_UNROLL
    for (int i = kBlocksInChunk - 1; i >= 0; --i) {
      FloatFragment solved;
      SOLKERN_UNROLL
      for (int j = 0; j <= i; ++j) {
        multiply_add(solved, 0, u[j], as_split(triangles.inverse[lower_block(i, j)]).load());
      }
      const HighLow own = HighLow::of(solved);
      SOLKERN_UNROLL
      for (int m = i; m < kBlocksInChunk; ++m) {
        multiply_add(output, kFragment * m, own,
                     as_split(triangles.scores[lower_block(m, i)]).load());
      }
      // From here on it meets k, so it has k's type.
      solved.scale_columns(factors.update + kFragment * i);
      const auto update = HighLowFragment<kType>::of(solved);
      u[i] = {update.high, update.low};
      if (i == 2)
        __syncwarp();  // Or ptxas loads all the triangles early, and runs out of registers.
    }
    const int64_t stride = p_.output.strides[1];
    uint16_t* to = sequence_.row(p_.output, int64_t{chunk} * kChunk, task_.head) + task_.own_column;
    SOLKERN_UNROLL
    for (int first = 0; first < kChunk; first += kFragment) {
      store_rows(narrow<kType>(output.block(0, first)).transposed(), to + first * stride, stride,
                 sequence_.tokens_in(chunk) - first);
    }
  }

  SOLKERN_DEVICE void update_state(const PreparedChunk::Factors& factors,
                                   const SwizzledTile<kChunk, kKeySize>& k,
                                   const HighLow (&u)[kBlocksInChunk]) {
    state_.scale_rows(RowValues<kFragment>::all(factors.state[0]));
    SOLKERN_UNROLL
    for (int i = 0; i < kBlocksInChunk; ++i) {
      SOLKERN_UNROLL
      for (int key = 0; key < kKeySize; key += kFragment) {
        const Fragment keys = transposed(k).template fragment<Side::right>(key, kFragment * i);
        multiply_add<kType>(state_, 0, key, u[i].low, keys);
        multiply_add<kType>(state_, 0, key, u[i].high, keys);
      }
    }
  }

  const Params& p_;
  const DeltaTask& task_;
  const DeltaSequence& sequence_;
  DeltaState<kKeySize>& state_;
};

template <DType kType, int kKeySize, int kColumns>
__global__ void __launch_bounds__(kColumns / kFragment * kWarpSize, 1)
    delta_scan(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const DeltaTask task(p, kColumns);
  if (task.answer_if_slotless(p)) return;
  DeltaState<kKeySize> state;
  if (task.sequence.length > 1) {
    Scan<kType, kKeySize, kColumns>(p, task, state).run();
  } else {  // A packed sequence gets the bits that it would alone.
    state.load(p, task);
    if (task.sequence.length == 1) state.template step<kType>(p, task);
  }
  state.store(p, task);
}

}  // namespace

Kernel<Params> delta_scan_kernel(DType dtype, int64_t key_size, size_t columns_option) {
  return for_type_and_depth(dtype, key_size, [&]<DType kType, int kKeySize>() {
    return for_index<kDeltaScanColumns.size()>(columns_option, []<size_t kIndex>() {
      constexpr int kColumns = kDeltaScanColumns[kIndex];
      using S = Scan<kType, kKeySize, kColumns>;
      return Kernel<Params>{delta_scan<kType, kKeySize, kColumns>, S::kThreads,
                            sizeof(typename S::Shared)};
    });
  });
}

}  // namespace solkern::cuda
