// A warp that keeps its bands of C·Bᵀ in registers, and decays them for one head after another.
#pragma once

#include "cuda/tile/row_range.cuh"
#include "ops/ssd_diagonal/cuda/block.cuh"

namespace solkern::cuda::ssd {

// A band's rows of one panel of C, as a left operand that outlasts their stage of the ring. The
// longest bands leave registers for only half of it, so the rest waits in shared memory.
template <class S>
class BandOfC {
 public:
  template <class Source>
  SOLKERN_DEVICE void load(const Source& source, StoredScores* room) {
    held_ = Held::template load<Side::left>(source);
    rest_ = room;
    SOLKERN_UNROLL
    for (int column = kHeld; column < kPanel; column += kFragment) {
      room[column / kFragment].store(source.template fragment<Side::left>(0, column));
    }
  }

  template <Side kSide>
  SOLKERN_DEVICE Fragment fragment(int row, int column) const {
    return column < kHeld ? held_.template fragment<kSide>(row, column)
                          : rest_[column / kFragment].load();
  }

 private:
  static constexpr int kHeld = S::kSpans > 1 ? kPanel / 2 : kPanel;
  using Held = Operand<kFragment, kHeld>;

  Held held_;
  const StoredScores* rest_;
};

template <DType kType, class S>
class ScoreWarp {
 public:
  SOLKERN_DEVICE ScoreWarp(const Params& p, int warp)
      : p_(p), index_(warp % kScoreWarps), bands_(warp, task_.first_row) {}

  SOLKERN_DEVICE void run() {
    for (int n = 0; n < p_.state_panels; ++n) add_to_gram();
    for (int head = 0; head < task_.heads; ++head) {
      if (head > 0) ScoresRead::sync();
      write_scores(shared().decays[head]);
      ScoresWritten::arrive();
    }
  }

 private:
  using BlockOfB = Operand<kFragment, kPanel>;

  static SOLKERN_DEVICE Shared<S>& shared() { return Shared<S>::get(); }

  // The output warps fetch the tiles, and come to the barrier when one has landed.
  SOLKERN_DEVICE const typename S::Tile& next_tile() {
    WholeBlock::sync();
    stage_ = stage_ + 1 == p_.stages ? 0 : stage_ + 1;
    return shared().stage(stage_);
  }

  // Over one panel of the state.
  SOLKERN_DEVICE void add_to_gram() {
    const typename S::Tile* tile = &next_tile();
    BandOfC<S> c[S::kBands];
    SOLKERN_UNROLL
    for (int band = 0; band < S::kBands; ++band) {
      c[band].load(from(*tile, bands_.row(band) - task_.first_row),
                   shared().scores[index_].off_diagonal);
    }
    SOLKERN_UNROLL
    for (int first = 0; first < S::kLength; first += S::kTokensInTile) {
      if (first > 0 && first > task_.first_row) break;
      tile = &next_tile();
      bands_.for_off_diagonal(
          [&](int slot, int band, int column) {
            if (band > 0) return;
            const auto b = BlockOfB::load<Side::right>(from(*tile, column - first));
            add_product<kType, kPanel>(gram_.off_diagonal[slot], c[0], b);
            if constexpr (S::kBands == 2) add_to_short_band(c[1], b, column);
          },
          first, first + S::kTokensInTile);
    }
    add_product<kType, kPanel>(gram_.diagonal[0], c[0],
                               from(*tile, bands_.row(0) & (S::kTokensInTile - 1)));
  }

  // The short band meets only tokens that the long one has loaded.
  SOLKERN_DEVICE void add_to_short_band(const BandOfC<S>& c, const BlockOfB& b, int column) {
    if (column >= S::kLength / 2) return;
    if (column + kFragment < S::kLength / 2 && column < bands_.row(1)) {
      add_product<kType, kPanel>(gram_.off_diagonal[Bands<S>::slot(1, column)], c, b);
    } else if (column == bands_.row(1)) {
      add_product<kType, kPanel>(gram_.diagonal[1], c, b);
    }
  }

  // For a slot that is not a constant.
  SOLKERN_DEVICE FloatFragment gram_at(int slot) const {
    FloatFragment block = gram_.off_diagonal[0];
    SOLKERN_UNROLL
    for (int other = 1; other < S::kOffDiagonal; ++other) {
      block.for_each([&](float& value, Place at) {
        value = other == slot ? gram_.off_diagonal[other][at] : value;
      });
    }
    return block;
  }

  // For float16 a first pass finds each row's largest score, and a second one scales by it.
  SOLKERN_DEVICE void write_scores(const HeadDecay<S::kLength>& head) const {
    auto& scores = shared().scores[index_];
    RowRange<kType> ranges[S::kBands];
#pragma unroll 1
    for (int pass = RowRange<kType>::kScales ? 0 : 1; pass < 2; ++pass) {
      const bool measures = pass == 0;
      const auto write = [&](StoredScores& to, int band, const FloatFragment& block) {
        measures ? ranges[band].include(block) : to.store(ranges[band].narrow(block));
      };
      BandDecay<S::kLength> decays[S::kBands];
      SOLKERN_UNROLL
      for (int band = 0; band < S::kBands; ++band) {
        const int row = bands_.row(band);
        if (!measures) {
          ranges[band].settle();
          ranges[band].store_inverses(shared().inverse_scales[index_][band]);
        }
        write(scores.diagonal[band], band, head.sums.apply(gram_.diagonal[band], row, row));
        decays[band] = {head, row};
      }
      bands_.for_off_diagonal([&](int slot, int band, int column) {
        write(scores.off_diagonal[slot], band,
              decays[band].apply(gram_.off_diagonal[slot], column));
      });
      if (head.first_rise < bands_.row(0) + kFragment) [[unlikely]] {
        SOLKERN_UNROLL
        for (int band = 0; band < S::kBands; ++band) {
          write_risen_rows(head, band, measures, ranges[band]);
        }
      }
    }
  }

  // The rows that BandDecay leaves out, with an exponential for each element.
  SOLKERN_DEVICE void write_risen_rows(const HeadDecay<S::kLength>& head, int band, bool measures,
                                       RowRange<kType>& range) const {
    const int row = bands_.row(band);
#pragma unroll 1
    for (int column = 0; column < row; column += kFragment) {
      const int slot = Bands<S>::slot(band, column);
      FloatFragment block = head.sums.apply(gram_at(slot), row, column);
      block.for_each(
          [&](float& value, Place at) { value = head.has_risen(row + at.row) ? value : 0; });
      if (measures) {
        range.include(block);
        continue;
      }
      StoredScores& stored = shared().scores[index_].off_diagonal[slot];
      const Fragment risen = range.narrow(block);
      Fragment all = stored.load();
      SOLKERN_UNROLL
      for (int half = 0; half < 2; ++half) {
        if (head.has_risen(row + RowValues<kFragment>::row(half))) {
          all.squares[half][0] = risen.squares[half][0];
          all.squares[half][1] = risen.squares[half][1];
        }
      }
      stored.store(all);
    }
  }

  const Params& p_;
  const typename Schedule<S>::Task task_ = shared().schedule.task;
  int index_;
  Bands<S> bands_;
  int stage_ = -1;
  BandBlocks<S, FloatFragment> gram_;
};

}  // namespace solkern::cuda::ssd
