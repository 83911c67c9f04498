// The tokens that a block walks, where its state comes from and where it goes.
#pragma once

#include "cuda/tile/segment.cuh"
#include "ops/ssd_scan/cuda/kernels.h"

namespace solkern::cuda::scan {

enum class Pass { summaries, outputs };

// With seq_idx, each part of a sequence is split as it would be alone. `whole` is then one long
// part, or a run of short ones.
struct ScanSegment : Segment {
  static SOLKERN_DEVICE ScanSegment of_number(const SsdScanCall& p, unsigned number) {
    if (p.split.by_number != nullptr) return p.split.by_number[number];
    return {Segment::of_number(p.split.segmentation, p.cu_seqlens, number)};
  }

  static SOLKERN_DEVICE ScanSegment of_place(const SsdScanCall& p, unsigned place) {
    if (p.split.by_place != nullptr) return p.split.by_place[place];
    return {Segment::of_place(p.split.segmentation, p.cu_seqlens, place)};
  }

  // The whole warp calls this, for a segment that exists.
  SOLKERN_DEVICE SequenceSlots slots(const PoolViews& pool) const {
    SequenceSlots slots(pool, sequence);
    slots.settle(pool, sequence, whole.length);
    return slots;
  }

  // Whether `whole` begins and ends where the sequence does.
  bool opens = true;
  bool closes = true;
};

SOLKERN_DEVICE float& log_decay_of(const SsdScanCall& p, unsigned place, unsigned head) {
  return p.split.log_decays[int64_t{place} * p.heads.value() + head];
}

// For one of this lane's two rows, in a warp that has 16 columns of x.
SOLKERN_DEVICE RawFloat load_d(const SsdScanCall& p, unsigned head, int first_column, int slot) {
  const int column = first_column + RowValues<kFragment>::row(slot);
  return RawFloat::load_if(p.d.data != nullptr && column < p.head_size, p.d, head, column);
}

// The whole warp calls each function.
struct Task {
  // `index` is a place when segments are summed up, and otherwise a number.
  template <Pass kPass>
  static SOLKERN_DEVICE Task find(const SsdScanCall& p, unsigned index) {
    constexpr bool kHasOutputs = kPass == Pass::outputs;
    const ScanSegment segment =
        kHasOutputs ? ScanSegment::of_number(p, index) : ScanSegment::of_place(p, index);
    if (!segment.exists() || (!kHasOutputs && segment.is_last())) return {};
    const SequenceSlots slots = segment.slots(p.pool);
    if (!slots.is_computed())
      return kHasOutputs ? Task{.tokens = segment.tokens(), .filler = slots.filler()} : Task{};
    const bool reads = segment.opens && slots.reads(p.pool);
    return {.tokens = segment.tokens(),
            .source = !kHasOutputs         ? -1
                      : segment.is_split() ? segment.place()
                      : reads              ? slots.source()
                                           : -1,
            .sequence_start = segment.whole.start,
            .sequence = segment.sequence,
            .place = segment.place(),
            .is_computed = true,
            .is_split = segment.is_split(),
            .closes = segment.closes && segment.is_last()};
  }

  // In place of the scan, for a warp's 16 columns.
  SOLKERN_DEVICE void fill_output(const SsdScanCall& p, unsigned head, int first_column) const {
    cuda::fill_output(p.output, tokens, head, first_column, filler);
  }

  SOLKERN_DEVICE const View<4>& sources(const SsdScanCall& p) const {
    return is_split ? p.split.states : p.initial_state;
  }

  // The slots of final_state that take the state after a whole chunk that ends at `end`, and after
  // the last token. They are negative if there is none.
  SOLKERN_DEVICE int64_t checkpoint(const SsdScanCall& p, int64_t end) const {
    const auto chunks = static_cast<unsigned>((end - sequence_start) / SplitRule::kChunk);
    return SequenceSlots::checkpoint(p.pool, sequence, chunks);
  }
  SOLKERN_DEVICE int64_t final_slot(const SsdScanCall& p) const {
    return closes ? SequenceSlots::last(p.pool, sequence) : -1;
  }

  TokenRange tokens{};
  int64_t source = -1;  // The slot of `sources` to start from. If negative, the state is zero.
  int64_t sequence_start = 0;
  unsigned sequence = 0;
  unsigned place = 0;
  float filler = 0;
  bool is_computed = false;
  bool is_split = false;
  bool closes = false;
};

}  // namespace solkern::cuda::scan
