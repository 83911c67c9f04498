// Y = (C·Bᵀ ∘ D)·X, where D[i,j] = exp(a[j+1] + … + a[i]) for j ≤ i.
//
// A block takes one chunk and some of one group's heads. Panels of 64 columns stream through a ring
// in shared memory: those of C and B in turns, and then those of X. A warp owns bands of 16 rows.
// It keeps their lower blocks of C·Bᵀ in registers, and decays them anew for each panel of X.
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/decay.cuh"
#include "cuda/tile/elements.cuh"
#include "cuda/tile/shared_tiles.cuh"
#include "cuda/tile/store.cuh"
#include "ops/ssd_diagonal/cuda/kernel.h"

namespace solkern::cuda {
namespace {

using Params = SsdDiagonalKernelParams;
constexpr int kPanel = Params::kPanel;

// One panel of the stream. A table of these spares the registers that finding them would take.
struct Step {
  const uint16_t* source;  // Null after the last.
  int64_t stride;
  uint16_t* output;  // For a panel of x.
  int64_t head;      // Counted from the block's first.
  int64_t
      padding;  // An odd number of words keeps the lanes that write the table in separate banks.
};

template <int kChunkLength>
struct Shape {
  static constexpr int kLength = kChunkLength;
  static constexpr int kRows = std::min(kLength, Params::kMostRows);
  // Where registers allow, a warp has a long band and a short one, so that all have the same work.
  static constexpr bool kPairsBands = kLength == 128;
  static constexpr int kWarps = kRows / kFragment / (kPairsBands ? 2 : 1);
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kStages = kLength > 128 ? 2 : 5;
  static constexpr int kBlocksOnMultiprocessor = kLength == 64 ? 3 : 1;

  using Panel = SwizzledTile<kLength, kPanel>;
  struct Shared {
    Panel ring[kStages];
    ChunkDecay<kLength> decays[Params::kMostPanels];
    Step steps[kWarpSize];
  };
};

// A block's share of the work.
struct Task {
  SOLKERN_DEVICE explicit Task(const Params& p) {
    unsigned index = blockIdx.x;
    const auto next = [&](unsigned count) {
      const unsigned digit = index % count;
      index /= count;
      return static_cast<int>(digit);
    };
    next(p.row_spans);
    const int skipped = p.panels_in_block * next(p.blocks_in_group);
    group = next(p.groups);
    chunk = next(p.chunks);
    item = static_cast<int>(index);
    panels = min(p.panels_in_block, p.heads_in_group * p.panels_in_head - skipped);
    first_head = group * p.heads_in_group + skipped / p.panels_in_head;
    first_panel = skipped % p.panels_in_head;
  }

  // Of the block's n-th panel of x, counted from first_head.
  SOLKERN_DEVICE int head_of(const Params& p, int n) const {
    return (first_panel + n) / p.panels_in_head;
  }

  SOLKERN_DEVICE Step step(const Params& p, int index) const {
    const int n = index - 2 * p.state_panels;
    if (n >= panels) return {};
    if (n < 0) {
      const View<5>& view = index % 2 == 0 ? p.c : p.b;
      return {address_of<uint16_t>(view, item, chunk, 0, group) + index / 2 * kPanel,
              view.strides[2]};
    }
    const auto panel_of = [&](const View<5>& view) {
      return address_of<uint16_t>(view, item, chunk, 0, first_head + head_of(p, n)) +
             (first_panel + n) % p.panels_in_head * kPanel;
    };
    return {panel_of(p.x), p.x.strides[2], panel_of(p.output), head_of(p, n)};
  }

  int item, chunk, group;
  int first_head, first_panel, panels;
};

template <class S>
class PanelStream {
 public:
  SOLKERN_DEVICE explicit PanelStream(int rows) : rows_(rows) {
    for (int step = 0; step < S::kStages - 1; ++step) fetch(step);
  }

  SOLKERN_DEVICE const Step& upcoming() const { return shared().steps[step_]; }

  // Waits for the upcoming panel, and refills the place of the one before it.
  SOLKERN_DEVICE const typename S::Panel& next() {
    wait_for_copies<S::kStages - 2>();
    __syncthreads();
    fetch(step_ + S::kStages - 1);
    return shared().ring[step_++ % S::kStages];
  }

 private:
  static SOLKERN_DEVICE typename S::Shared& shared() { return shared_memory<typename S::Shared>(); }

  SOLKERN_DEVICE void fetch(unsigned index) const {
    if (const Step& step = shared().steps[index]; step.source != nullptr) {
      shared().ring[index % S::kStages].template fetch<S::kThreads>(
          {step.source, step.stride, rows_});
    }
    commit_copies();
  }

  int rows_;
  unsigned step_ = 0;
};

// Sixteen rows of the triangle, which end within the first kColumns columns.
template <DType kType, int kColumns>
class Band {
 public:
  SOLKERN_DEVICE explicit Band(int row) : row_(row) {}

  template <class Panel>
  SOLKERN_DEVICE void take_c(const Panel& c) {
    c_ = Operand<kFragment, kPanel>::load<Side::left>(from(c, row_));
  }

  template <class Panel>
  SOLKERN_DEVICE void multiply_by_b(const Panel& b) {
    for_lower_blocks([&](int column) {
      add_product<kType, kPanel>(gram_[column / kFragment], c_, from(b, column));
    });
  }

  template <class Panel, class Decay>
  SOLKERN_DEVICE void store_output(const Params& p, const Decay& decay, const Panel& x,
                                   uint16_t* output) const {
    Accumulator<kFragment, kPanel> y;
    for_lower_blocks([&](int column) {
      const FloatFragment scores = decay.apply(gram_[column / kFragment], row_, column);
      add_product<kType, kFragment>(y, rounded<kType>(scores), transposed(x, column));
    });
    const int64_t stride = p.output.strides[2];
    store_rows<kType>(y, output + row_ * stride, stride, p.length - row_);
  }

 private:
  template <class Visitor>
  SOLKERN_DEVICE void for_lower_blocks(Visitor visit) const {
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kFragment) {
      if (column > row_) break;
      visit(column);
    }
  }

  int row_;
  Operand<kFragment, kPanel> c_;
  FloatFragment gram_[kColumns / kFragment];
};

template <DType kType, class S>
__global__ void __launch_bounds__(S::kThreads, S::kBlocksOnMultiprocessor)
    ssd_diagonal(const __grid_constant__ Params p) {
  follow_earlier_launch();
  auto& shared = shared_memory<typename S::Shared>();
  const Task task(p);
  if (warp_index() == 0) shared.steps[lane_index()] = task.step(p, lane_index());
  __syncthreads();
  const int first_row = S::kRows * (blockIdx.x % (S::kLength / S::kRows));
  PanelStream<S> panels(min(p.length, first_row + S::kRows));
  for (int head = warp_index(); head <= task.head_of(p, task.panels - 1); head += S::kWarps) {
    float steps[S::kLength / kWarpSize];
    SOLKERN_UNROLL
    for (int i = 0; i < S::kLength / kWarpSize; ++i) {
      const int token = kWarpSize * i + lane_index();
      steps[i] = token < p.length
                     ? load_float(p.a, task.item, task.first_head + head, task.chunk, token)
                     : 0;
    }
    shared.decays[head].accumulate(steps);
  }

  Band<kType, S::kLength> band(first_row + S::kRows - kFragment * (1 + warp_index()));
  Band<kType, S::kLength / 2> short_band(kFragment * warp_index());
  const auto for_bands = [&](auto visit) {
    visit(band);
    if constexpr (S::kPairsBands) visit(short_band);
  };
  for (int n = 0; n < p.state_panels; ++n) {
    const auto& c = panels.next();
    for_bands([&](auto& own) { own.take_c(c); });
    const auto& b = panels.next();
    for_bands([&](auto& own) { own.multiply_by_b(b); });
  }
  while (panels.upcoming().source != nullptr) {
    const Step& step = panels.upcoming();
    const auto& x = panels.next();
    for_bands([&](auto& own) { own.store_output(p, shared.decays[step.head], x, step.output); });
  }
}

template <int kLength>
Kernel<Params> kernel_for(DType dtype) {
  using S = Shape<kLength>;
  return for_16_bit_type(dtype, []<DType kType>() {
    return Kernel<Params>{ssd_diagonal<kType, S>, S::kThreads, sizeof(typename S::Shared)};
  });
}

}  // namespace

Kernel<Params> ssd_diagonal_kernel(DType dtype, int64_t length) {
  if (length <= 64) return kernel_for<64>(dtype);
  return length <= 128 ? kernel_for<128>(dtype) : kernel_for<256>(dtype);
}

}  // namespace solkern::cuda
