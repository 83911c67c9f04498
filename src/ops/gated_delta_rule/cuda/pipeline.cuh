// Brings a sequence's chunks into shared memory for a scan.
//
// A chunk has two phases, each behind a barrier. The first reads q, k and v, while the prepared
// chunk is fetched or, in a fused scan, made. The second reads k and the prepared chunk, while the
// next q, k and v are fetched. With two stages the next prepared chunk comes with those.
#pragma once

#include <cstddef>

#include "cuda/tile/object_copy.cuh"
#include "ops/gated_delta_rule/cuda/prepare.cuh"
#include "ops/gated_delta_rule/cuda/scan_plan.h"
#include "ops/gated_delta_rule/cuda/state.cuh"

namespace solkern::cuda {

// The block's value columns lie in up to kMostPanels panels. Each is fetched by a team of threads,
// two for a column; any further threads fetch nothing. `Extra` is further shared memory, which the
// kernel uses as it likes.
template <DType kType, int kKeySize, int kPanelColumns, int kMostPanels, class Extra>
class ChunkPipeline {
 public:
  using KeyTile = SwizzledTile<kChunk, kKeySize>;
  using ValueTile = SwizzledTile<kChunk, kPanelColumns>;

  static DeltaScan describe(void (*function)(DeltaKernelParams), int threads, int panels) {
    constexpr int kBeforeLast = offsetof(Shared, second_stage);
    const int unused = (kMostPanels - panels) * static_cast<int>(sizeof(ValueTile));
    return {.kernel = {function, threads, kBeforeLast - unused},
            .columns = panels * kPanelColumns,
            .shared_bytes_with_two_stages = kBeforeLast + sizeof(PreparedChunk),
            .shared_bytes_when_fused = kBeforeLast + sizeof(PrepareScratch<1>)};
  }

  // The kernel starts with this. A first pass lets the scan start only once it has itself waited
  // for all earlier launches, so the scan may read its inputs at once and waits for the prepared
  // chunks alone. The states of segments come from later launches than that.
  static SOLKERN_DEVICE void wait_for_inputs(const DeltaKernelParams& p) {
    if (p.prepared == nullptr || p.may_split()) follow_earlier_launch();
  }

  SOLKERN_DEVICE ChunkPipeline(const DeltaKernelParams& p, const DeltaTask& task, int panels)
      : p_(p), task_(task), sequence_(task.sequence), panels_(panels) {}

  // Returns false if there is nothing to scan: the sequence has no slot, or under two tokens.
  SOLKERN_DEVICE bool start() const {
    if (!task_.is_computed || sequence_.length <= 1) {
      follow_earlier_launch();
      return false;
    }
    if (is_fused()) sequence_.prefetch_gates(p_, 0, task_.head);
    shared().prepared_copy.set_up();
    fetch_inputs(0);
    return true;
  }

  SOLKERN_DEVICE int chunks() const {
    return static_cast<int>((sequence_.length - 1) / kChunk) + 1;
  }
  SOLKERN_DEVICE bool has_state(int chunk) const { return chunk > 0 || !task_.starts_from_zero(); }

  static SOLKERN_DEVICE const KeyTile& k(int chunk) { return shared().k[chunk % 2]; }
  static SOLKERN_DEVICE const KeyTile& q() { return shared().q; }
  static SOLKERN_DEVICE Extra& extra() { return shared().extra; }

  // Vᵀ for the block's n-th 16 columns.
  static SOLKERN_DEVICE Operand<kFragment, kChunk> load_values(unsigned n) {
    constexpr unsigned kFragmentsInPanel = kPanelColumns / kFragment;
    const ValueTile& panel = shared().v[n / kFragmentsInPanel];
    return Operand<kFragment, kChunk>::load<Side::left>(
        transposed(panel, 0, n % kFragmentsInPanel * kFragment));
  }

  SOLKERN_DEVICE void begin_first_phase(int chunk) const {
    PrepareScratch<1>& scratch = shared().scratch;
    if (is_fused()) {
      if (uniform_warp_index() == 0) scratch.heads[0].load_gates(p_, sequence_, chunk, task_.head);
    } else if (chunk == 0) {
      follow_earlier_launch();
      fetch_prepared(0);
    }
    wait_for_copies<0>();
    __syncthreads();
    if (is_fused()) {
      prefetch_for_preparation(chunk + 1);
      ChunkPreparation<kType, kKeySize, 1>(p_, q(), k(chunk), scratch, {&stage(chunk), 0, 1})
          .run(static_cast<int>(blockDim.x / kWarpSize), sequence_.tokens_in(chunk));
    } else if (chunk > 0 && !p_.has_two_stages) {
      fetch_prepared(chunk);
    }
  }

  SOLKERN_DEVICE const PreparedChunk& begin_second_phase(int chunk) const {
    if (!is_fused()) shared().prepared_copy.wait(chunk);
    wait_for_copies<0>();
    __syncthreads();
    if (chunk + 1 < chunks()) {
      fetch_inputs(opaque(chunk + 1));
      if (p_.has_two_stages) fetch_prepared(chunk + 1);
    }
    return stage(chunk);
  }

 private:
  static constexpr int kTeam = 2 * kPanelColumns;

  // The last members may be left out of the block's shared memory.
  struct Shared {
    KeyTile k[2];  // Both phases read it.
    KeyTile q;
    ObjectCopy<kTeam> prepared_copy;
    Extra extra;
    PreparedChunk first_stage;
    ValueTile v[kMostPanels];
    union {
      PreparedChunk second_stage;
      PrepareScratch<1> scratch;
    };
  };

  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }
  static SOLKERN_DEVICE int team() { return static_cast<int>(threadIdx.x / kTeam); }

  SOLKERN_DEVICE bool is_fused() const { return p_.prepared == nullptr; }

  SOLKERN_DEVICE PreparedChunk& stage(int chunk) const {
    return p_.has_two_stages && chunk % 2 == 1 ? shared().second_stage : shared().first_stage;
  }

  // One team calls it. The tile numbers threads from the block's first, so rows are shifted to
  // match.
  template <class Tile>
  static SOLKERN_DEVICE void fetch(Tile& tile, const GlobalRows& rows) {
    const int shift = kMostPanels == 1 ? 0 : team() * (kTeam / Tile::kVectorsInRow);
    tile.template fetch<kTeam, kChunk>(
        {rows.data - shift * rows.stride, rows.stride, rows.rows + shift},
        [&](unsigned corner, unsigned row) {
          return RowPlace{corner, row - shift};
        });
  }

  // This team's panel.
  SOLKERN_DEVICE GlobalRows values(int chunk) const {
    GlobalRows rows =
        sequence_.rows(p_.v, chunk, task_.head, task_.first_column + team() * kPanelColumns);
    if (!task_.has_values(p_)) rows.rows = 0;
    return rows;
  }

  SOLKERN_DEVICE void fetch_inputs(int chunk) const {
    if (team() >= panels_) return;
    if (team() == 0) fetch(shared().k[chunk % 2], sequence_.rows(p_.k, chunk, task_.key_head));
    if (team() == panels_ - 1 && (is_fused() || !p_.finds_maps))
      fetch(shared().q, sequence_.rows(p_.q, chunk, task_.key_head));
    fetch(shared().v[team()], values(chunk));
    commit_copies();
    // The first pass left q and k in L2, but v comes from memory and needs a whole chunk's lead.
    prefetch_rows<kPanelColumns>(values(chunk + 1));
  }

  SOLKERN_DEVICE void fetch_prepared(int chunk) const {
    if (team() != 0) return;
    shared().prepared_copy.start(stage(chunk), sequence_.prepared(p_, chunk, task_.head));
    commit_copies();
  }

  SOLKERN_DEVICE void prefetch_for_preparation(int chunk) const {
    if (team() != 0) return;
    sequence_.prefetch_gates(p_, chunk, task_.head);
    prefetch_rows<kKeySize>(sequence_.rows(p_.k, chunk, task_.key_head));
    prefetch_rows<kKeySize>(sequence_.rows(p_.q, chunk, task_.key_head));
  }

  // One team calls it.
  template <int kColumns>
  static SOLKERN_DEVICE void prefetch_rows(const GlobalRows& rows) {
    constexpr unsigned kPiece = 32;
    constexpr unsigned kThreadsInRow = kTeam / kChunk;
    const int row = threadIdx.x % kTeam / kThreadsInRow;
    if (row >= rows.rows) return;
    const uint16_t* own = rows.data + row * rows.stride + threadIdx.x % kThreadsInRow * kPiece;
    SOLKERN_UNROLL
    for (int column = 0; column < kColumns; column += kThreadsInRow * kPiece) {
      prefetch_to_l2(own + column);
    }
  }

  const DeltaKernelParams& p_;
  const DeltaTask& task_;
  const DeltaSequence& sequence_;
  int panels_;
};

}  // namespace solkern::cuda
