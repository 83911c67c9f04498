// Mamba-2's scan, chunk by chunk. With D[i,j] = exp(a·(dt[j+1] + … + dt[i])):
//   Yᵀ = h·Cᵀ·diag(decay since the start) + d∘Xᵀ + Xᵀ·((C·Bᵀ ∘ D)·diag(dt))ᵀ
//   h ← (the chunk's decay)·h + Xᵀ·diag(dt ∘ decay until the end)·B
//
// A block walks one segment of a sequence with 64 columns of one head, while the next chunk's B, C
// and X arrive in shared memory. Its warps share the forming of the scores, which pass through
// shared memory too. Each warp keeps 16 rows of h in registers, so that h is a left operand. To sum
// a segment up, a block follows only the second line.
//
// Three operands are made here: h, the scores and the weighted X. In float16, each row of them is
// scaled by a power of two for its product, so only the outputs have to fit float16.
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/causal.cuh"
#include "cuda/tile/row_range.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/store.cuh"
#include "ops/ssd_scan/cuda/chunks.cuh"
#include "ops/ssd_scan/cuda/task.cuh"

namespace solkern::cuda::scan {
namespace {

constexpr int kColumns = SsdScanCall::kColumns;
constexpr int kBands = kChunk / kFragment;  // Of 16 tokens.
constexpr int kLowerBlocks = lower_block(kBands, 0);
constexpr int kWarps = kColumns / kFragment;
constexpr int kThreads = kWarps * kWarpSize;

template <DType kType, int kStateSize, Pass kPass>
class Scan {
 public:
  struct Stage {
    SwizzledTile<kChunk, kStateSize> b;
    SwizzledTile<kChunk, kStateSize> c;
    SwizzledTile<kChunk, kColumns> x;
  };
  struct Shared {
    Stage stages[2];
    SwizzledTile<kChunk, kColumns> z;
    StoredFragments<Fragment> scores[kLowerBlocks];
    // Each warp works these out for itself, which takes less time than a barrier would.
    ChunkFactors factors[kWarps];
    alignas(16) float inverse_scales[kLowerBlocks][kFragment];  // Of the scores' rows, in float16.
    Task task;  // For where states go. Registers have no room to keep that.
  };

  SOLKERN_DEVICE explicit Scan(const SsdScanCall& p) : p_(p) {
    unsigned index = blockIdx.x;
    first_column_ = kColumns * p.panels_in_head.take_remainder(index);
    head_ = p.heads.take_remainder(index);
    task_ = Task::find<kPass>(p, index);
  }

  SOLKERN_DEVICE void run() {
    if (!task_.is_computed) return task_.fill_output(p_, head_, own_column());
    if (thread_index() == 0) shared().task = task_;
    __syncthreads();
    ChunkCutter chunks(p_, task_.tokens);
    Chunk chunk = chunks.next();
    RawSteps steps(p_, task_.tokens.item, chunk, head_);
    fetch(chunk, shared().stages[0]);
    const RawFloat raw_a = RawFloat::load(p_.a, head_);
    const RawFloat raw_bias = RawFloat::load_if(p_.dt_bias.data != nullptr, p_.dt_bias, head_);
    const RawFloat raw_d[] = {load_d(p_, head_, own_column(), 0),
                              load_d(p_, head_, own_column(), 1)};
    if (task_.source >= 0) stored(task_.sources(p_), task_.source).load(state_);
    const float a = raw_a.value();
    const float dt_bias = raw_bias.value();
    const RowValues<kFragment> d = {{raw_d[0].value(), raw_d[1].value()}};

    float log_decay = 0;
    for (int stage = 0; chunk.length > 0; stage ^= 1) {
      wait_for_copies<0>();
      __syncthreads();
      if constexpr (kHasOutputs) fetch_z(chunk);
      factors().fill(p_, steps, chunk.length, a, dt_bias);
      const Chunk next = chunks.next();
      steps = RawSteps(p_, task_.tokens.item, next, head_);
      fetch(next, shared().stages[stage ^ 1]);
      const Stage& tiles = shared().stages[stage];
      if constexpr (kHasOutputs) {
        if (chunk.resets) state_ = {};
        form_scores(tiles);
        Y y = output_of_state(tiles);
        wait_for_copies<1>();  // For z.
        __syncthreads();
        add_chunk(y, d, load_x(tiles));
        gate_and_store(y, chunk);
      }
      update_state(load_x(tiles), tiles);
      log_decay += factors().log_decay();
      if (kHasOutputs && chunk.length == kChunk) {
        store_state(shared().task.checkpoint(p_, next.start));
      }
      chunk = next;
    }
    if constexpr (kHasOutputs) {
      store_state(shared().task.final_slot(p_));
    } else {
      stored(p_.split.states, task_.place).store(state_);
      if (first_column_ == 0 && thread_index() == 0)
        log_decay_of(p_, task_.place, head_) = log_decay;
    }
  }

 private:
  // This warp's 16 rows of Xᵀ and of Yᵀ.
  using X = Operand<kFragment, kChunk>;
  using Y = Accumulator<kFragment, kChunk>;
  using Range = RowRange<kType>;
  static constexpr bool kHasOutputs = kPass == Pass::outputs;

  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
  static SOLKERN_DEVICE ChunkFactors& factors() { return shared().factors[warp_index()]; }
  SOLKERN_DEVICE int own_column() const { return first_column_ + kFragment * warp_index(); }

  SOLKERN_DEVICE StoredState<kStateSize> stored(const View<4>& states, int64_t slot) const {
    return {states, slot, head_, opaque(own_column()), p_.head_size, p_.state_size};
  }

  SOLKERN_DEVICE void store_state(int64_t slot) {
    if (slot >= 0) stored(p_.final_state, slot).store(state_);
  }

  SOLKERN_DEVICE GlobalRows rows_of(const View<4>& view, const Chunk& chunk, unsigned index,
                                    int column) const {
    return {address_of<uint16_t>(view, task_.tokens.item, chunk.start, index) + column,
            view.strides[1], chunk.length};
  }

  SOLKERN_DEVICE void fetch(const Chunk& chunk, Stage& to) const {
    if (chunk.length > 0) {
      const unsigned group = head_ / p_.heads_in_group;
      to.b.template fetch<kThreads>(rows_of(p_.b, chunk, group, 0));
      if constexpr (kHasOutputs) to.c.template fetch<kThreads>(rows_of(p_.c, chunk, group, 0));
      to.x.template fetch<kThreads>(rows_of(p_.x, chunk, head_, first_column_));
    }
    commit_copies();
  }

  SOLKERN_DEVICE void fetch_z(const Chunk& chunk) const {
    if (p_.z.data != nullptr) {
      shared().z.template fetch<kThreads>(rows_of(p_.z, chunk, head_, first_column_));
    }
    commit_copies();
  }

  // The warps take the lower blocks in turn.
  static SOLKERN_DEVICE void form_scores(const Stage& tiles) {
    for (int index = warp_index(); index < kLowerBlocks; index += kWarps) {
      const int i = index < 3 ? min(index, 1) : index < 6 ? 2 : 3;
      const int j = index - lower_block(i, 0);
      FloatFragment gram;
      add_product<kType, kStateSize>(gram, from(tiles.c, kFragment * i),
                                     from(tiles.b, kFragment * j));
      gram.scale_columns(factors().dt + kFragment * j);
      const FloatFragment scores = factors().decay.apply(gram, kFragment * i, kFragment * j);
      const Range range = Range::of(scores);
      shared().scores[index].store(range.narrow(scores));
      range.store_inverses(shared().inverse_scales[index]);
    }
  }

  SOLKERN_DEVICE Y output_of_state(const Stage& tiles) const {
    const Range range = Range::of(state_);
    Y y;
    add_product<kType, kStateSize>(y, range.operand(state_), from(tiles.c));
    if constexpr (Range::kScales) y.scale_rows(range.inverses());
    y.scale_columns(factors().from_state);
    return y;
  }

  static SOLKERN_DEVICE X load_x(const Stage& tiles) {
    return X::load<Side::left>(transposed(tiles.x, 0, kFragment * warp_index()));
  }

  // Adds what the chunk's own tokens contribute.
  static SOLKERN_DEVICE void add_chunk(Y& y, const RowValues<kFragment>& d, X x) {
    const auto add_block = [&](int i, int j) {
      const Fragment scores = shared().scores[lower_block(i, j)].load();
      if constexpr (Range::kScales) {
        FloatFragment product;
        multiply_add<kType>(product, 0, 0, x.fragments[0][j], scores);
        add_scaled(y, kFragment * i, product,
                   [&](Place at) { return shared().inverse_scales[lower_block(i, j)][at.column]; });
      } else {
        multiply_add<kType>(y, 0, kFragment * i, x.fragments[0][j], scores);
      }
    };
    SOLKERN_UNROLL
    for (int j = 0; j < kBands; ++j) {
      add_scaled(y, kFragment * j, widen<kType>(x.fragments[0][j]),
                 [&](Place at) { return d[at.slot]; });
      SOLKERN_UNROLL
      for (int i = j + 1; i < kBands; ++i) add_block(i, j);
    }
    if (may_be_non_finite<kType>(x.fragments[0])) [[unlikely]] {
      SOLKERN_UNROLL
      for (int i = 0; i < kBands; ++i) {
        move_non_finite<kType, Side::left>(x.fragments[0][i], y, kFragment * i);
      }
    }
    SOLKERN_UNROLL
    for (int i = 0; i < kBands; ++i) add_block(i, i);
  }

  SOLKERN_DEVICE void gate_and_store(const Y& y, const Chunk& chunk) const {
    uint16_t* rows =
        address_of<uint16_t>(p_.output, task_.tokens.item, chunk.start, head_) + own_column();
    const int64_t stride = p_.output.strides[1];
    SOLKERN_UNROLL
    for (int token = 0; token < kChunk; token += kFragment) {
      FloatFragment output = y.block(0, token);
      if (p_.z.data != nullptr) {
        const FloatFragment z = widen<kType>(transposed(shared().z, token, kFragment * warp_index())
                                                 .template fragment<Side::left>(0, 0));
        output.for_each([&](float& value, Place at) { value *= silu(z[at]); });
      }
      store_rows(narrow<kType>(output).transposed(), rows + token * stride, stride,
                 chunk.length - token);
    }
  }

  SOLKERN_DEVICE void update_state(const X& x, const Stage& tiles) {
    Accumulator<kFragment, kChunk> weighted;
    weighted.for_each([&](float& value, Place at) {
      const float2 pair =
          unpack<kType>(x.fragments[0][at.across / 2].squares[at.slot][at.across % 2]);
      value = (at.in_pair == 0 ? pair.x : pair.y) * factors().to_state[at.column];
    });
    const Range range = Range::of(weighted);
    const X inputs = X::load<Side::left>(range.operand(weighted));
    state_.scale_rows(RowValues<kFragment>::all(factors().from_state[kChunk - 1]));
    if constexpr (Range::kScales) {
      SOLKERN_UNROLL
      for (int column = 0; column < kStateSize; column += kFragment) {
        FloatFragment update;
        add_product<kType, kChunk>(update, inputs, transposed(tiles.b, 0, column));
        add_scaled(state_, column, update, [&](Place at) { return range.inverses()[at.slot]; });
      }
    } else {
      add_product<kType, kChunk>(state_, inputs, transposed(tiles.b));
    }
  }

  // The 16×16 of `sums` at (0, column) += block ∘ factor(place).
  template <int kWidth, class Factor>
  static SOLKERN_DEVICE void add_scaled(Accumulator<kFragment, kWidth>& sums, int column,
                                        FloatFragment block, Factor factor) {
    block.for_each([&](float value, Place at) {
      float& sum = sums.pair(at.slot, column / 8 + at.across)[at.in_pair];
      sum = fmaf(value, factor(at), sum);
    });
  }

  const SsdScanCall& p_;
  unsigned head_;
  int first_column_;
  Task task_;
  Accumulator<kFragment, kStateSize> state_;
};

template <DType kType, int kStateSize, Pass kPass>
__global__ void __launch_bounds__(kThreads, 1) ssd_scan(const __grid_constant__ SsdScanCall p) {
  follow_earlier_launch();
  Scan<kType, kStateSize, kPass>(p).run();
}

template <Pass kPass>
Kernel<SsdScanCall> kernel_for(const SsdScanCall& call) {
  return for_type_and_depth(
      call.x.dtype, call.padded_state_size(), []<DType kType, int kStateSize>() {
        return Kernel<SsdScanCall>{ssd_scan<kType, kStateSize, kPass>, kThreads,
                                   sizeof(typename Scan<kType, kStateSize, kPass>::Shared)};
      });
}

void launch(LaunchPlan& plan, const SsdScanCall& whole) {
  constexpr int64_t kBlocksThatRegistersHold = 2;
  const Kernel<SsdScanCall> kernel = kernel_for<Pass::outputs>(whole);
  const int64_t resident =
      std::min(plan.device().blocks_that_fit(kernel.shared_bytes), kBlocksThatRegistersHold);
  SsdScanCall call = whole;
  call.split = plan_split(plan, call, plan.device().multiprocessors * resident / call.panels());
  const Segmentation& segments = call.split.segmentation;
  plan.launch(kernel_for<Pass::summaries>(call), segments.places * call.panels(), call);
  chain_segments(plan, call);
  plan.launch(kernel, segments.numbers * call.panels(), call);
}

// The cost is the multiplications that a block does for each token.
const KernelRegistration kSequential(
    ssd_scan_kernels,
    {.name = "sequential",
     .serves = [](const DeviceInfo&, const SsdScanCall& call) { return call.state_size <= 128; },
     .cost =
         [](const DeviceInfo&, const SsdScanCall& call) {
           return 2.0 * kColumns * call.state_size + kChunk / 2.0 * (call.state_size + kColumns);
         },
     .launch = launch});

}  // namespace
}  // namespace solkern::cuda::scan
