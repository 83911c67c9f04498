// How the 16×16 blocks of a PreparedChunk are written, and read as right operands.
#pragma once

#include "ops/gated_delta_rule/cuda/sequence.cuh"

namespace solkern::cuda {

// A block's place among those below the diagonal.
constexpr int strictly_lower_block(int row, int column) { return lower_block(row - 1, column); }

static_assert(sizeof(PreparedChunk::Words) == sizeof(StoredFragments<HighLow>));

SOLKERN_DEVICE void store_block(PreparedChunk::Words& to, const FloatFragment& block) {
  reinterpret_cast<StoredFragments<HighLow>&>(to).store(HighLow::of(block));
}

SOLKERN_DEVICE HighLow load_block(const PreparedChunk::Words& from) {
  return reinterpret_cast<const StoredFragments<HighLow>&>(from).load();
}

// One column of each of the three lower squares of an inverse. Substitution leaves a lane with
// columns, so they are stored as they are, 16 bytes each, and ldmatrix transposes them.
struct InverseColumns {
  using Squares = uint4[2][4][8];  // High and low; the squares, row by row; their columns.

  SOLKERN_DEVICE void store(PreparedChunk::Words& to, int column) const {
    Squares& squares = reinterpret_cast<Squares&>(to);
    const auto store_square = [&](int square, const HighLow& parts) {
      squares[0][square][column] = reinterpret_cast<const uint4&>(parts.high);
      squares[1][square][column] = reinterpret_cast<const uint4&>(parts.low);
    };
    store_square(0, parts_of(upper_left));
    store_square(1, {});
    store_square(2, parts_of(lower_left));
    store_square(3, parts_of(lower_right));
  }

  static SOLKERN_DEVICE HighLow parts_of(const float (&column)[8]) {
    FloatFragment values;
    values.for_each(
        [&](float& value, Place at) { value = column[4 * at.slot + 2 * at.across + at.in_pair]; });
    return HighLow::of(values);
  }

  float upper_left[8];
  float lower_left[8];
  float lower_right[8];
};

// Any block that is stored by columns, or its transpose.
template <bool kTransposes = false>
SOLKERN_DEVICE HighLow load_columns(const PreparedChunk::Words& from) {
  const auto& squares = reinterpret_cast<const InverseColumns::Squares&>(from);
  const auto load = [&](int part) {
    const uint4 r =
        ldmatrix_x4<!kTransposes>(shared_address(squares[part]) + sizeof(uint4) * lane_index());
    return kTransposes ? Fragment{{{r.x, r.z}, {r.y, r.w}}} : Fragment{{{r.x, r.y}, {r.z, r.w}}};
  };
  return {load(0), load(1)};
}

// A normal float32 with no mantissa bits, whose reciprocal is one too.
class PowerOfTwo {
 public:
  // The largest that is not above x, or the nearest that there is.
  static SOLKERN_DEVICE PowerOfTwo at_most(float x) {
    return PowerOfTwo(__float_as_uint(fminf(fmaxf(x, 0x1p-126F), 0x1p126F)) & 0x7F800000);
  }

  SOLKERN_DEVICE float value() const { return __uint_as_float(bits_); }
  SOLKERN_DEVICE float reciprocal() const { return __uint_as_float(0x7F000000 - bits_); }

 private:
  explicit SOLKERN_DEVICE PowerOfTwo(uint32_t bits) : bits_(bits) {}

  uint32_t bits_;
};

}  // namespace solkern::cuda
