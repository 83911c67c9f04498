// A warp's part of the state, as an operand and as the sum of a chunk's products.
#pragma once

#include "cuda/ptx/pair_arithmetic.cuh"
#include "ops/gated_delta_rule/cuda/prepared_chunk.cuh"
#include "ops/gated_delta_rule/cuda/state.cuh"
#include "ops/gated_delta_rule/cuda/token_tile.cuh"

namespace solkern::cuda {

// The products with q and k need operands of their type. bfloat16 has float32's range, but float16
// does not, so there each value column of the state is held in units of a power of two. Before a
// chunk is added the unit is chosen anew, from a bound on the state to come.
template <DType kType, int kKeySize>
class ScanState {
 public:
  static constexpr bool kIsScaled = kType == DType::float16;

  explicit SOLKERN_DEVICE ScanState(DeltaState<kKeySize>& sums) : sums_(sums) {
    if constexpr (kIsScaled) decay_and_rescale(1, ColumnValues::all(0));
  }

  // Leaves the sums in their true size.
  SOLKERN_DEVICE void finish() {
    if constexpr (kIsScaled) sums_.scale_rows(unit_);
  }

  SOLKERN_DEVICE Fragment operand(int first_key) const {
    return narrow<kType>(sums_.block(0, first_key));
  }

  // What a product with the operands must be multiplied by, if kIsScaled.
  SOLKERN_DEVICE const ColumnValues& unit() const { return unit_; }

  SOLKERN_DEVICE void decay(const ColumnValues& factors) { sums_.scale_rows(factors); }

  // Also brings `updates` to the new unit. Scaled keys have no element above 1, so no element of
  // the state grows by more than the sum of its column's updates.
  SOLKERN_DEVICE void decay_and_make_room(float factor, FloatFragment (&updates)[kBlocksInChunk]) {
    auto growth = ColumnValues::all(0);
    SOLKERN_UNROLL
    for (FloatFragment& block : updates) {
      block.for_each([&](float update, Place at) { growth[at.slot] += fabsf(update); });
    }
    const ColumnValues scale = decay_and_rescale(
        factor, ColumnValues::make([&](int slot) { return sum_over_lanes<1, 4>(growth[slot]); }));
    SOLKERN_UNROLL
    for (FloatFragment& block : updates) {
      block.for_each([&](float& update, Place at) { update = __fmul_rn(update, scale[at.slot]); });
    }
  }

  // S += Kᵀ·updates, over one block of tokens. With alike keys the updates nearly cancel, so they
  // have two parts.
  SOLKERN_DEVICE void add(const SwizzledTile<kChunk, kKeySize>& k, const PreparedChunk& prepared,
                          int block, const FloatFragment& updates) {
    const auto parts = HighLowFragment<kType>::of(updates);
    const int first = kFragment * block;
    uint32_t key_scales[2] = {};
    if constexpr (kIsScaled) {
      const auto* pairs = reinterpret_cast<const uint32_t*>(prepared.key_scale + first);
      key_scales[0] = pairs[lane_column() / 2];
      key_scales[1] = pairs[lane_column() / 2 + 4];
    }
    SOLKERN_UNROLL
    for (int key = 0; key < kKeySize; key += kFragment) {
      Fragment keys = transposed(k).template fragment<Side::right>(key, first);
      if constexpr (kIsScaled) {
        SOLKERN_UNROLL
        for (int i = 0; i < 4; ++i) {
          uint32_t& square = keys.squares[i / 2][i % 2];
          square = multiply_float16_pairs(square, key_scales[i % 2]);
        }
      }
      multiply_add<kType>(sums_, 0, key, parts.low, keys);
      multiply_add<kType>(sums_, 0, key, parts.high, keys);
    }
  }

 private:
  // The bound comes to between 2¹⁴ and 2¹⁵ units. Returns the new units' reciprocals.
  SOLKERN_DEVICE ColumnValues decay_and_rescale(float factor, const ColumnValues& growth) {
    auto largest = ColumnValues::all(0x1p-100F);  // Keeps the factor of a column of zeros finite.
    sums_.for_each(
        [&](float sum, Place at) { largest[at.slot] = fmaxf(largest[at.slot], fabsf(sum)); });
    ColumnValues scale;
    decay(ColumnValues::make([&](int slot) {
      const float decayed_unit = __fmul_rn(factor, unit_[slot]);
      const float bound = fmaf(decayed_unit, maximum_over_lanes<1, 4>(largest[slot]), growth[slot]);
      const PowerOfTwo unit = PowerOfTwo::at_most(0x1p-14F * bound);
      unit_[slot] = unit.value();
      scale[slot] = unit.reciprocal();
      return decayed_unit * scale[slot];
    }));
    return scale;
  }

  DeltaState<kKeySize>& sums_;
  ColumnValues unit_ = ColumnValues::all(1);
};

}  // namespace solkern::cuda
