// Takes masked and absent keys out of a warp's tile of scores.
#pragma once

#include "cuda/attention/kernels.h"
#include "cuda/tile/elements.cuh"
#include "cuda/tile/register_tiles.cuh"

namespace solkern::cuda {

// Sixteen keys at a time from the tile's end, since it usually lacks few or none.
template <int kRows, int kKeys, int kFirst = kKeys - kFragment>
SOLKERN_DEVICE void drop_absent_keys(Accumulator<kRows, kKeys>& scores, int present) {
  if (present >= kFirst + kFragment) return;
  const int present_in_lane = opaque(present - lane_column());
  scores.for_each([&](float& score, Place at) {
    const int column = 8 * at.across + at.in_pair;
    if (column / kFragment * kFragment == kFirst && column >= present_in_lane) score = -kInfinity;
  });
  if constexpr (kFirst > 0) drop_absent_keys<kRows, kKeys, kFirst - kFragment>(scores, present);
}

// Turns scores into logits, from column kFirst on. A finite mask stays finite, so that it counts if
// all keys have it. `mask` is the tile's, and has `present` keys.
template <int kRows, int kKeys, int kFirst = 0>
SOLKERN_DEVICE void add_key_mask(Accumulator<kRows, kKeys>& scores, const RowValues<kRows>& scales,
                                 const float* mask, int present) {
  // A long tile leaves no registers for its whole mask. The branch keeps the pieces' loads apart.
  constexpr int kPiece = kKeys > 80 ? 32 : kKeys;
  float added[kPiece / 8][2];
  const int own_column = opaque(lane_column());
  SOLKERN_UNROLL
  for (int i = 0; i < kPiece / 4; ++i) {
    const int column = kFirst + i / 2 * 8 + i % 2;
    added[i / 2][i % 2] = column < present - own_column ? (mask + own_column)[column] : 0;
  }
  for (auto& pair : added) {
    for (float& value : pair) value = value >= kLowest ? fmaxf(kLog2E * value, kLowest) : value;
  }
  scores.for_each([&](float& score, Place at) {
    const int across = at.across - kFirst / 8;
    if (across >= 0 && across < kPiece / 8)
      score = fmaf(score, scales[at.slot], added[across][at.in_pair]);
  });
  if constexpr (kFirst + kPiece < kKeys) {
    if (present > kFirst + kPiece)
      add_key_mask<kRows, kKeys, kFirst + kPiece>(scores, scales, mask, present);
  }
}

// For the tile of the item's keys from `first_key` on. `scales` turn the scores into logits, and
// the result does so afterwards.
template <int kRows, int kKeys>
SOLKERN_DEVICE RowValues<kRows> mask_keys(const AttentionParams& p, int item, int first_key,
                                          Accumulator<kRows, kKeys>& scores,
                                          const RowValues<kRows>& scales) {
  const bool has_mask = p.key_mask.data != nullptr;
  const int present = p.keys - first_key;
  if (has_mask)
    add_key_mask(scores, scales, address_of<float>(p.key_mask, item) + first_key, present);
  drop_absent_keys(scores, present);
  return has_mask ? RowValues<kRows>::all(1) : scales;
}

}  // namespace solkern::cuda
