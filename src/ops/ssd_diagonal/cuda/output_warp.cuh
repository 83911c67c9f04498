// A warp that multiplies its bands of scores by 32 columns of each panel of X. These warps also
// fetch all of the block's tiles, and sum the heads' decays while the first ones are on their way.
#pragma once

#include "cuda/tile/causal.cuh"
#include "cuda/tile/row_range.cuh"
#include "ops/ssd_diagonal/cuda/block.cuh"

namespace solkern::cuda::ssd {

// The schedule's tiles, through a ring of stages in shared memory.
template <class S>
class TileStream {
 public:
  SOLKERN_DEVICE TileStream(int stages, int tiles) : stages_(stages), tiles_(tiles) {
#pragma unroll 1
    while (fetched_ < stages - 1) fetch(fetched_);
  }

  // Waits for the next tile, and refills the stage of the one before it. Barrier joins all warps
  // that read either tile.
  template <class Barrier>
  SOLKERN_DEVICE const typename S::Tile& next() {
    // The instruction's count must be a constant.
    stages_ == kManyStages ? wait_for_copies<kManyStages - 2>()
                           : wait_for_copies<S::kFewStages - 2>();
    Barrier::sync();
    fetch(stage_);
    stage_ = stage_ + 1 == stages_ ? 0 : stage_ + 1;
    return Shared<S>::get().stage(stage_);
  }

 private:
  SOLKERN_DEVICE void fetch(int stage) {
    if (fetched_ < tiles_) {
      Shared<S>& shared = Shared<S>::get();
      const auto source = shared.schedule.sources[fetched_];
      const int rows = shared.schedule.source_rows[fetched_] - own_row_;
      const char* from = source.data + own_row_ * source.stride + own_byte_;
      SOLKERN_UNROLL
      for (int row = 0; row < S::kTokensInTile; row += kRowsAtOnce) {
        copy_async(own_place_ + stage * sizeof(typename S::Tile) + 2 * kPanel * row,
                   from + row * source.stride, row < rows);
      }
    }
    commit_copies();
    ++fetched_;
  }

  static constexpr int kVectorsInRow = kPanel / kVector;
  static constexpr int kRowsAtOnce = kOutputThreads / kVectorsInRow;

  // This thread's first vector in each tile.
  unsigned own_row_ = opaque(threadIdx.x / kVectorsInRow);
  unsigned own_byte_ = opaque(threadIdx.x % kVectorsInRow * 2 * kVector);
  uint32_t own_place_ = opaque(Shared<S>::get().stage(0).address(0, 0, own_row_, own_byte_ / 2));
  int stages_;
  int tiles_;
  int fetched_ = 0;
  int stage_ = stages_ - 1;
};

template <DType kType, class S>
class OutputWarp {
 public:
  SOLKERN_DEVICE OutputWarp(const Params& p, int warp)
      : p_(p), index_(warp), bands_(warp, task_.first_row) {}

  SOLKERN_DEVICE void run() {
    RawFloat steps[S::kLength / kWarpSize];
    const bool has_head = index_ < task_.heads;
    if (has_head) load_steps(steps);
    TileStream<S> tiles(p_.stages, task_.tiles);
    if (has_head) shared().decays[index_].fill(steps);
#pragma unroll 1
    for (int n = p_.state_panels * (1 + task_.tiles_in_panel()); n > 0; --n) {
      tiles.template next<WholeBlock>();
    }
    StagedStore::Target targets[S::kBands];
    SOLKERN_UNROLL
    for (int band = 0; band < S::kBands; ++band) {
      const int64_t stride = p_.output.strides[2];
      const int row = bands_.row(band);
      targets[band] = {row * stride + first_column(), stride, p_.length - row};
    }
    for (int panel = 0; panel < task_.panels; ++panel) {
      if (const unsigned starts = task_.starts_head >> panel; (starts & 1) != 0) {
        // The first of these also shows that the score warps have done with the last tile of B.
        ScoresWritten::sync();
        read_scores();
        if (starts > 1) ScoresRead::arrive();
      }
      Output y[S::kBands];
      multiply(y, tiles);
      store(y, shared().schedule.outputs[panel], targets);
    }
  }

 private:
  static_assert(kMostPanels <= kOutputWarps, "each head's decay needs a warp");
  static constexpr int kColumns = StagedStore::kColumns;
  static constexpr int kAcross = kColumns / kFragment;
  using Output = Accumulator<kFragment, kColumns>;

  static SOLKERN_DEVICE Shared<S>& shared() { return Shared<S>::get(); }
  SOLKERN_DEVICE int first_column() const { return index_ / kScoreWarps * kColumns & kColumns; }

  // The formula never uses the first token's step.
  SOLKERN_DEVICE void load_steps(RawFloat (&steps)[S::kLength / kWarpSize]) const {
    View<4> a = p_.a;
    a.data = const_cast<char*>(float_address(a.data, a.dtype, task_.first_steps));
    SOLKERN_UNROLL
    for (int i = 0; i < S::kLength / kWarpSize; ++i) {
      const int token = kWarpSize * i + lane_index();
      steps[i] = RawFloat::load_if(token > 0 && token < p_.length, a, 0, index_, 0, token);
    }
  }

  SOLKERN_DEVICE void read_scores() {
    const auto& stored = shared().scores[index_ % kScoreWarps];
    SOLKERN_UNROLL
    for (int slot = 0; slot < S::kOffDiagonal; ++slot) {
      if (S::kBands == 2 || kFragment * slot < bands_.row(0)) {
        scores_.off_diagonal[slot] = stored.off_diagonal[slot].load();
      }
    }
    SOLKERN_UNROLL
    for (int band = 0; band < S::kBands; ++band) {
      scores_.diagonal[band] = stored.diagonal[band].load();
      if constexpr (RowRange<kType>::kScales) {
        inverse_scales_[band] = RowValues<kFragment>::make([&](int slot) {
          return shared()
              .inverse_scales[index_ % kScoreWarps][band][RowValues<kFragment>::row(slot)];
        });
      }
    }
  }

  SOLKERN_DEVICE void multiply(Output (&y)[S::kBands], TileStream<S>& tiles) const {
    const typename S::Tile* x = nullptr;
    const auto load_x = [&](int token, int column) {
      return transposed(*x, token, first_column()).template fragment<Side::right>(column, 0);
    };
    SOLKERN_UNROLL
    for (int first = 0; first < S::kLength; first += S::kTokensInTile) {
      if (first > 0 && first > task_.first_row) break;
      x = &tiles.template next<OutputWarps>();
      // A short band meets only tokens that the long one has met.
      Fragment loaded[S::kOffDiagonal][kAcross];
      bands_.for_off_diagonal(
          [&](int slot, int band, int token) {
            SOLKERN_UNROLL
            for (int i = 0; i < kAcross; ++i) {
              Fragment& values = loaded[token / kFragment][i];
              if (band == 0) values = load_x(token - first, kFragment * i);
              multiply_add<kType>(y[band], 0, kFragment * i, scores_.off_diagonal[slot], values);
            }
          },
          first, first + S::kTokensInTile);
    }

    Fragment own[S::kBands * kAcross];  // The bands' own tokens.
    const auto for_own = [&](auto visit) {
      SOLKERN_UNROLL
      for (int i = 0; i < S::kBands * kAcross; ++i)
        visit(own[i], i / kAcross, i % kAcross * kFragment);
    };
    for_own([&](Fragment& values, int band, int column) {
      values = load_x(bands_.row(band) & (S::kTokensInTile - 1), column);
    });
    if (may_be_non_finite<kType>(own)) [[unlikely]] {
      for_own([&](Fragment& values, int band, int column) {
        move_non_finite<kType, Side::right>(values, y[band], column);
      });
    }
    for_own([&](const Fragment& values, int band, int column) {
      multiply_add<kType>(y[band], 0, column, scores_.diagonal[band], values);
    });
  }

  // The barrier of the next tile keeps the warp's next `put` after this `store`.
  SOLKERN_DEVICE void store(Output (&y)[S::kBands], uint16_t* panel,
                            const StagedStore::Target (&targets)[S::kBands]) const {
    StagedStore(&stores)[S::kBands] = shared().stores[index_];
    SOLKERN_UNROLL
    for (int band = 0; band < S::kBands; ++band) {
      if constexpr (RowRange<kType>::kScales) y[band].scale_rows(inverse_scales_[band]);
      stores[band].template put<kType>(y[band]);
    }
    __syncwarp();
    SOLKERN_UNROLL
    for (int band = 0; band < S::kBands; ++band) stores[band].store(panel, targets[band]);
  }

  const Params& p_;
  const typename Schedule<S>::Task task_ = shared().schedule.task;
  int index_;
  Bands<S> bands_;
  BandBlocks<S, Fragment> scores_;
  RowValues<kFragment> inverse_scales_[S::kBands];
};

}  // namespace solkern::cuda::ssd
