// A warp's value columns over the tokens of a chunk, and what is done about NaN and infinity there.
#pragma once

#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {

// 16 value columns down, and a chunk's tokens across.
using TokenTile = Accumulator<kFragment, kChunk>;
using ColumnValues = RowValues<kFragment>;  // One for each value column.

// Vᵀ, for one warp.
using ChunkValues = Operand<kFragment, kChunk>;

// A product with a triangular block multiplies later tokens by 0, and 0·NaN would reach earlier
// ones. So what is not finite is taken out of U, and NaN is put into the results afterwards, from
// each column's first such token on.
struct NonFiniteTokens {
  // Any magnitude of at least this rounds to infinity in bfloat16.
  static constexpr float kLimit = 0x1.ffp127F;

  // The same in all lanes. It is also true of some huge finite values.
  static SOLKERN_DEVICE bool may_be_in(FloatFragment block) {
    float sums[2] = {};
    block.for_each([&](float value, Place at) {
      sums[at.slot] = at.across + at.in_pair == 0 ? fabsf(value) : sums[at.slot] + fabsf(value);
    });
    return __any_sync(kAllLanes, !(sums[0] + sums[1] < kLimit)) != 0;
  }

  SOLKERN_DEVICE FloatFragment take_out(FloatFragment block, int first_token) {
    block.for_each([&](float& value, Place at) {
      if (fabsf(value) < kLimit) return;
      value = 0;
      earliest[at.slot] = fminf(earliest[at.slot], first_token + offset_in_lane(at));
    });
    return block;
  }

  SOLKERN_DEVICE bool any() const {
    return __any_sync(kAllLanes, fminf(earliest[0], earliest[1]) < kChunk) != 0;
  }

  // The first such token of each column, or at least kChunk.
  SOLKERN_DEVICE ColumnValues first() const {
    return ColumnValues::make(
        [&](int slot) { return -maximum_over_lanes<1, 4>(-earliest[slot] - lane_column()); });
  }

  SOLKERN_DEVICE void put_back(TokenTile& results) const {
    const ColumnValues tokens = first();
    results.for_each([&](float& result, Place at) {
      if (offset_in_lane(at) >= tokens[at.slot] - lane_column()) result = kNaN;
    });
  }

  // at.column − lane_column(). It is a constant, so the compiler keeps no register for it.
  static SOLKERN_DEVICE float offset_in_lane(Place at) { return 8 * at.across + at.in_pair; }

  // The first such token that this lane holds, less lane_column().
  ColumnValues earliest = ColumnValues::all(kChunk);
};

}  // namespace solkern::cuda
