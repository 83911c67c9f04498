// Finds the segment of a sequence that a block works on. segmentation.h has the numbering.
#pragma once

#include "cuda/tile/segmentation.h"
#include "cuda/tile/state_tile.cuh"

namespace solkern::cuda {

// The whole warp calls each `of_` function, with the same arguments. Whatever cu_seqlens holds, a
// segment that exists lies within the tokens, and its sequence's places within `places`.
struct Segment {
  static SOLKERN_DEVICE Segment of_number(const Segmentation& all, const View<1>& cu_seqlens,
                                          unsigned number) {
    return find(all, cu_seqlens, number, 1);
  }

  // Check both `exists` and `is_split`.
  static SOLKERN_DEVICE Segment of_place(const Segmentation& all, const View<1>& cu_seqlens,
                                         unsigned place) {
    return find(all, cu_seqlens, place, 0);
  }

  // Its first segment.
  static SOLKERN_DEVICE Segment of_sequence(const Segmentation& all, const View<1>& cu_seqlens,
                                            unsigned n) {
    const TokenRange whole = TokenRange::of_sequence(cu_seqlens, all.tokens, n);
    return {.whole = whole,
            .sequence = n,
            .index = 0,
            .count = static_cast<unsigned>(all.rule.segments_of(whole.length)),
            .first_place =
                all.follows_starts ? place_at(all, whole.start) : n * all.in_sequence.value()};
  }

  SOLKERN_DEVICE bool exists() const { return index < count; }
  SOLKERN_DEVICE bool is_split() const { return count > 1; }
  SOLKERN_DEVICE bool is_last() const { return index + 1 == count; }
  SOLKERN_DEVICE unsigned place() const { return first_place + index; }

  // The sequence's chunks before its segment i, for i up to `count`.
  SOLKERN_DEVICE unsigned chunks_before(unsigned i) const {
    const auto chunks = static_cast<unsigned>((whole.length + kChunk - 1) / kChunk);
    return chunks / count * i + min(i, chunks % count);
  }

  SOLKERN_DEVICE TokenRange tokens() const {
    const int64_t first = kChunk * chunks_before(index);
    const int64_t end = min(kChunk * chunks_before(index + 1), whole.length);
    return {whole.item, whole.start + first, end - first};
  }

  TokenRange whole;  // The sequence's tokens.
  unsigned sequence;
  unsigned index;  // Among the sequence's `count` segments.
  unsigned count;
  unsigned first_place;  // Only if the sequence is split.

 private:
  static constexpr int64_t kChunk = SplitRule::kChunk;

  static SOLKERN_DEVICE unsigned place_at(const Segmentation& all, int64_t token) {
    return static_cast<unsigned>(token / kChunk >> all.rule.log2_least_chunks);
  }

  // Where the numbering follows the starts, sequence n's begins at its first place + gap · n.
  static SOLKERN_DEVICE Segment find(const Segmentation& all, const View<1>& cu_seqlens,
                                     unsigned wanted, unsigned gap) {
    unsigned n = 0;
    if (!all.follows_starts) {
      n = wanted / all.in_sequence;
    } else {  // The last that begins by `wanted`. Each trip to memory tries one for each lane.
      const auto sequences = static_cast<unsigned>(all.sequences);
      for (unsigned candidates = sequences; candidates > 1;) {
        candidates = (candidates + kWarpSize - 1) / kWarpSize;
        const unsigned tried = n + candidates * lane_index();
        const bool has_begun = tried < sequences &&
                               place_at(all, load_index(cu_seqlens, tried)) + gap * tried <= wanted;
        n += candidates * (kWarpSize - 1 - __clz(__ballot_sync(kAllLanes, has_begun) | 1));
      }
    }
    Segment segment = of_sequence(all, cu_seqlens, n);
    segment.index = wanted - segment.first_place - (all.follows_starts ? gap * n : 0);
    return segment;
  }
};

}  // namespace solkern::cuda
