// What the two kinds of warp in pipelined.cu share: the division of the triangle, the block's list
// of tiles, its shared memory and its barriers.
#pragma once

#include "cuda/ptx/named_barrier.cuh"
#include "cuda/runtime/divisor.h"
#include "cuda/tile/staged_store.cuh"
#include "ops/ssd_diagonal/cuda/head_decay.cuh"
#include "ops/ssd_diagonal/cuda/kernels.h"

namespace solkern::cuda::ssd {

inline constexpr int kPanel = SsdDiagonalCall::kPanel;
inline constexpr int kMostPanels = 8;  // Of x, for one block.
inline constexpr int kManyStages = 6;
inline constexpr int kScoreWarps = 4;
inline constexpr int kOutputWarps = kScoreWarps * kPanel / StagedStore::kColumns;
inline constexpr int kOutputThreads = kOutputWarps * kWarpSize;  // They are the block's first.
inline constexpr int kThreads = kOutputThreads + kScoreWarps * kWarpSize;

using WholeBlock = NamedBarrier<0, kThreads>;
using OutputWarps = NamedBarrier<1, kOutputThreads>;
using ScoresWritten = NamedBarrier<2, kThreads>;
using ScoresRead = NamedBarrier<3, kThreads>;

struct Params : SsdDiagonalCall {
  // The digits of a block's index, from the lowest. The rest is its batch item.
  Divisor spans;            // Blocks that share a chunk's rows.
  Divisor blocks_in_group;  // Blocks that share the panels of a group's heads.
  Divisor by_group, by_chunk;
  Divisor by_panel_in_head;
  int panels_in_block;
  int stages;
};

// For chunks of up to kChunkLength tokens. A band is 16 rows of the triangle.
template <int kChunkLength>
struct Shape {
  static constexpr int kLength = kChunkLength;
  // Where registers allow, a warp has a long band and a short one, so that all have the same work.
  static constexpr int kBands = kLength == 128 ? 2 : 1;
  static constexpr int kRows = kScoreWarps * kBands * kFragment;  // Of a block.
  static constexpr int kSpans = kLength / kRows;
  // A warp's blocks of 16×16 to the left of the diagonal, at most.
  static constexpr int kOffDiagonal = kLength / kFragment - 1;
  static constexpr int kTokensInTile = std::min(kLength, 128);
  static constexpr int kFewStages = kLength > 128 ? 2 : 3;  // What 99 KB of shared memory holds.
  static constexpr int kBlocksOnMultiprocessor = kLength == 64 ? 2 : 1;

  using Tile = SwizzledTile<kTokensInTile, kPanel>;
};

// The bands of one score warp and of the two output warps that it serves.
template <class S>
class Bands {
 public:
  SOLKERN_DEVICE Bands(int warp, int first_row) {
    rows_[0] = first_row + S::kRows - kFragment * (1 + warp % kScoreWarps);
    if constexpr (S::kBands == 2) rows_[1] = kFragment * (warp % kScoreWarps);
  }

  // The first of the band's rows, in the chunk.
  SOLKERN_DEVICE int row(int band) const { return rows_[band]; }

  // A short band takes the slots for its blocks from the far end.
  static SOLKERN_DEVICE int slot(int band, int column) {
    return band == 0 ? column / kFragment : S::kOffDiagonal - 1 - column / kFragment;
  }

  // Calls visit(slot, band, column) for the blocks left of the diagonal in columns [begin, end).
  // The three are constants once this is unrolled.
  template <class Visitor>
  SOLKERN_DEVICE void for_off_diagonal(Visitor visit, int begin = 0, int end = S::kLength) const {
    SOLKERN_UNROLL
    for (int slot = 0; slot < S::kOffDiagonal; ++slot) {
      const int column = kFragment * slot;
      if (column < begin || column >= end) continue;
      if ((S::kBands == 2 && column < S::kLength / 2) || column < rows_[0]) {
        visit(slot, 0, column);
      } else if constexpr (S::kBands == 2) {
        visit(slot, 1, kFragment * (S::kOffDiagonal - 1 - slot));
      } else {
        break;
      }
    }
  }

 private:
  int rows_[S::kBands];
};

// One block of 16×16 for each that a warp's bands have.
template <class S, class Block>
struct BandBlocks {
  Block off_diagonal[S::kOffDiagonal];
  Block diagonal[S::kBands];
};

// A block of scores in shared memory. Its squares lie in the order of mma's left operand, whose
// registers must be neighbours.
class StoredScores {
 public:
  SOLKERN_DEVICE void store(const Fragment& scores) { stored_.store(reordered(scores)); }
  SOLKERN_DEVICE Fragment load() const { return reordered(stored_.load()); }

 private:
  static SOLKERN_DEVICE Fragment reordered(const Fragment& f) {
    return {{{f.squares[0][0], f.squares[1][0]}, {f.squares[0][1], f.squares[1][1]}}};
  }

  StoredFragments<Fragment> stored_;
};

// What a block reads and writes, in order. One warp works it out, with a lane for each entry.
template <class S>
struct Schedule {
  SOLKERN_DEVICE void make(const Params& p) {
    unsigned item = blockIdx.x;
    // The longest rows start first.
    const int span = S::kSpans == 1 ? 0 : p.spans.value() - 1 - p.spans.take_remainder(item);
    const int skipped = p.panels_in_block * p.blocks_in_group.take_remainder(item);
    const unsigned group = p.by_group.take_remainder(item);
    const unsigned chunk = p.by_chunk.take_remainder(item);
    const auto head_of = [&](int panel) { return (skipped + panel) / p.by_panel_in_head; };
    const auto panel_of = [&](const View<5>& view, int panel) {
      unsigned head = skipped + panel;
      const unsigned column = kPanel * p.by_panel_in_head.take_remainder(head);
      return address_of<uint16_t>(view, item, chunk, 0, group * p.heads_in_group + head) + column;
    };

    Task own{.first_row = S::kRows * span,
             .panels = min(p.panels_in_block, p.heads_in_group * p.panels_in_head - skipped)};
    own.heads = head_of(own.panels - 1) - head_of(0) + 1;
    own.first_steps = offset_of(p.a, item, group * p.heads_in_group + head_of(0), chunk);
    const int tiles = own.tiles_in_panel();
    const int gram_tiles = p.state_panels * (1 + tiles);
    own.tiles = gram_tiles + own.panels * tiles;
    const int n = lane_index();
    own.starts_head =
        __ballot_sync(kAllLanes, n < own.panels && (n == 0 || head_of(n) != head_of(n - 1)));
    if (n == 0) task = own;
    outputs[n] = panel_of(p.output, n);

    const uint16_t* panel = nullptr;
    int64_t stride = 0;
    int token = 0;
    if (n >= gram_tiles) {
      panel = panel_of(p.x, tiles == 1 ? n - gram_tiles : (n - gram_tiles) / 2);
      stride = p.x.strides[2];
      token = tiles == 1 ? 0 : (n - gram_tiles) % 2 * S::kTokensInTile;
    } else {
      const int state_panel = tiles == 1 ? n / 2 : n / 3;
      const int b_tile = n - state_panel * (1 + tiles) - 1;  // −1 for C.
      const auto of_group = [&](const View<5>& view) {
        return address_of<uint16_t>(view, item, chunk, 0, group) + kPanel * state_panel;
      };
      panel = b_tile < 0 ? of_group(p.c) : of_group(p.b);
      stride = b_tile < 0 ? p.c.strides[2] : p.b.strides[2];
      token = b_tile < 0 ? own.first_row : b_tile * S::kTokensInTile;
    }
    sources[n] = {reinterpret_cast<const char*>(panel + token * stride), 2 * stride};
    source_rows[n] = min(p.length, own.first_row + S::kRows) - token;
  }

  struct Task {
    // Of B or X: those that hold the tokens up to the block's last row.
    SOLKERN_DEVICE int tiles_in_panel() const {
      return S::kLength > S::kTokensInTile && first_row >= S::kTokensInTile ? 2 : 1;
    }

    int first_row;
    int panels;  // Of x.
    int heads;
    int tiles;
    int64_t first_steps;   // The offset in `a` of the first head's.
    unsigned starts_head;  // A bit for each panel.
  };
  struct alignas(16) Source {
    const char* data;
    int64_t stride;  // In bytes.
  };

  Task task;
  // The tiles: for each panel of the state one of C and then those of B, and then those of X.
  Source sources[kWarpSize];
  int source_rows[kWarpSize];
  uint16_t* outputs[kWarpSize];  // For each panel of x.
};

template <class S>
struct Shared {
  static SOLKERN_DEVICE Shared& get() { return shared_memory<Shared>(); }
  static constexpr int bytes(int stages) {
    return sizeof(Shared) + stages * sizeof(typename S::Tile);
  }

  // The ring of tiles follows this struct.
  SOLKERN_DEVICE typename S::Tile& stage(int index) {
    return reinterpret_cast<typename S::Tile*>(this + 1)[index];
  }

  BandBlocks<S, StoredScores> scores[kScoreWarps];
  StagedStore stores[kOutputWarps][S::kBands];
  HeadDecay<S::kLength> decays[kMostPanels];
  float inverse_scales[kScoreWarps][S::kBands][kFragment];  // Of the scores' rows, in float16.
  Schedule<S> schedule;
};

}  // namespace solkern::cuda::ssd
