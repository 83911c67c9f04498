// What one block of a scan or of the step is to do.
#pragma once

#include "cuda/tile/segment.cuh"
#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {

// A warp's 16 value columns of one head, over a sequence or a segment of one. Columns never depend
// on one another.
struct DeltaTask {
  enum class Origin { zero, initial_state, earlier_segments, identity };

  // For a call in which no sequence can be split. Tasks are numbered as p.tasks() counts them.
  static SOLKERN_DEVICE DeltaTask of_sequence(const DeltaKernelParams& p, unsigned number,
                                              int columns_in_block, int fragment) {
    DeltaTask task(p, number, columns_in_block, fragment);
    task.read_sequence(p);
    return task;
  }

  static SOLKERN_DEVICE DeltaTask of_segment(const DeltaKernelParams& p, unsigned number,
                                             int columns_in_block, int fragment) {
    DeltaTask task(p, number, columns_in_block, fragment);
    Segment segment{};
    if (p.may_split()) {
      segment = p.finds_maps ? Segment::of_place(p.segmentation, p.cu_seqlens, task.index)
                             : Segment::of_number(p.segmentation, p.cu_seqlens, task.index);
      task.index = segment.sequence;
    }
    task.read_sequence(p);
    if (!p.may_split()) return task;
    if (!segment.exists() || (p.finds_maps && !segment.is_split())) {
      task.give_up();
    } else if (p.finds_maps) {
      task.lead_up_to(p, segment);
    } else if (segment.is_split()) {
      task.narrow_to(segment);
      task.origin = Origin::earlier_segments;
      task.source = segment.place();
      task.ends_sequence = segment.is_last();
    }
    return task;
  }

  // For a task that is not computed: its sequence is padding or has a bad index.
  SOLKERN_DEVICE void answer_without_state(const DeltaKernelParams& p) const {
    fill_output(p.output, sequence, head, own_column, slots.filler());
  }

  SOLKERN_DEVICE bool starts_from_zero() const { return origin == Origin::zero; }

  // The columns of a transition matrix follow the value columns, and their values are zero.
  SOLKERN_DEVICE bool has_values(const DeltaKernelParams& p) const {
    return first_column < p.padded_value_size;
  }

  unsigned head;
  unsigned key_head;
  int first_column;
  int own_column;
  // The number of the sequence. In the pass that finds maps, the place that the task fills.
  unsigned index;
  DeltaSequence sequence;      // The tokens of the task alone.
  unsigned chunks_before = 0;  // Of the whole sequence.
  SequenceSlots slots;
  bool is_computed;
  Origin origin;
  int64_t source;  // A slot of the initial state, or a place in p.segment_states.
  bool ends_sequence = true;

 private:
  SOLKERN_DEVICE DeltaTask(const DeltaKernelParams& p, unsigned number, int columns_in_block,
                           int fragment)
      : head(number / p.column_groups % p.value_heads),
        key_head(p.variant.key_head_of(head)),
        first_column(number % p.column_groups * columns_in_block),
        own_column(first_column + kFragment * fragment),
        index(number / p.column_groups / p.value_heads) {}

  SOLKERN_DEVICE void read_sequence(const DeltaKernelParams& p) {
    slots = {p.pool, index};
    sequence = DeltaSequence::read(p, index);
    slots.settle(p.pool, index, sequence.length);
    is_computed = slots.is_computed();
    origin = slots.reads(p.pool) ? Origin::initial_state : Origin::zero;
    source = slots.source();
  }

  SOLKERN_DEVICE void give_up() {
    is_computed = false;
    sequence.length = 0;
  }

  SOLKERN_DEVICE void narrow_to(const Segment& segment) {
    chunks_before = segment.chunks_before(segment.index);
    sequence = {segment.tokens(), sequence.first_chunk + chunks_before};
  }

  // Fills the segment's place from the tokens of the segment before. The first two places get their
  // true states at once, and need no transition matrix. The first is a copy of the initial state,
  // which the last segment may overwrite before the first one starts.
  SOLKERN_DEVICE void lead_up_to(const DeltaKernelParams& p, Segment segment) {
    const bool is_exact = segment.index < 2;
    if (!is_computed || (is_exact && !has_values(p))) return give_up();
    if (!is_exact) origin = has_values(p) ? Origin::zero : Origin::identity;
    index = segment.place();
    if (segment.index == 0) {
      sequence.length = 0;
    } else {
      --segment.index;
      narrow_to(segment);
    }
  }
};

}  // namespace solkern::cuda
