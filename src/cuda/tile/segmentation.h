// Cuts the long sequences of a recurrence into segments of whole chunks, which run side by side.
// This is the host's part, and segment.cuh is the kernels'.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/runtime/divisor.h"

namespace solkern::cuda {

// A split changes rounding, so a rule may follow from the GPU and the heads but not from the batch.
struct SplitRule {
  static constexpr int kChunk = 64;  // Tokens.

  // It does not fall as the length rises.
  constexpr int segments_of(int64_t length) const {
    const int64_t count = std::min<int64_t>(most_segments, length / kChunk >> log2_least_chunks);
    return count < fewest_segments ? 1 : static_cast<int>(count);
  }
  constexpr int64_t least_tokens() const { return int64_t{kChunk} << log2_least_chunks; }

  int most_segments = 1;
  int fewest_segments = 2;    // Fewer would not repay the extra pass.
  int log2_least_chunks = 3;  // In a segment.
};

// Numbers a call's segments in two ways, for launches and for arrays in the workspace:
//
// - `numbers` cover every segment. A sequence that is not split is one segment, even if empty.
// - `places` cover only the segments of split sequences. With none, no sequence can be split.
//
// A sequence's segments have consecutive numbers and places. The host cannot see the lengths of
// packed sequences, so it leaves room for any lengths, and some numbers and places stay unused.
struct Segmentation {
  Segmentation() = default;
  // `tokens` is that of each sequence, or of all together if they are packed.
  Segmentation(const SplitRule& split_rule, int64_t sequence_count, int64_t token_count,
               bool is_packed)
      : rule(split_rule),
        sequences(sequence_count),
        tokens(token_count),
        in_sequence(rule.segments_of(tokens)),
        numbers(sequences * in_sequence.value()),
        places(in_sequence.value() > 1 ? numbers : 0) {
    const int64_t most_places = tokens / rule.least_tokens();
    follows_starts = is_packed && most_places + sequences < numbers;
    if (follows_starts) {
      numbers = most_places + sequences;
      places = most_places;
    }
  }

  SplitRule rule;
  int64_t sequences = 0;
  int64_t tokens = 0;
  Divisor in_sequence;  // The most segments of one sequence.
  int64_t numbers = 0;
  int64_t places = 0;
  // If so, sequence n's first place is its start / least_tokens, and its first number is n more.
  // Otherwise both are n · in_sequence.
  bool follows_starts = false;
};

}  // namespace solkern::cuda
