#include "execution/shared_matrix.h"

#include <algorithm>
#include <cstring>

#include "checks/report.h"
#include "execution/block.h"
#include "execution/float_formats.h"

namespace ptxsim {
namespace {

constexpr int kPiece = 8;  // The elements in 16 bytes, which stay together.

SharedMatrix from_fields(uint64_t descriptor, int64_t swizzle_bytes, bool is_transposed) {
  if ((descriptor >> 49 & 15) != 0 || swizzle_bytes == 0)
    throw Stop(Fault::unsupported, text("the matrix descriptor {:#x}", descriptor));
  const auto field = [&](int shift) {
    return static_cast<int64_t>(descriptor >> shift & 0x3FFF) * 16;
  };
  return {field(0), field(16), field(32), swizzle_bytes, is_transposed};
}

// Of the piece that starts at this row and column. These are the PTX manual's canonical layouts.
int64_t piece_address(const SharedMatrix& m, int64_t row, int64_t column) {
  const int64_t span = m.swizzle_bytes;
  const bool swizzles = span > 16;
  if (!m.is_transposed) {
    return m.start + row % 8 * span + row / 8 * m.stride_bytes +
           column / kPiece * (swizzles ? 16 : m.leading_bytes);
  }
  const int64_t across = swizzles ? m.leading_bytes : m.stride_bytes;
  const int64_t down = swizzles ? m.stride_bytes : m.leading_bytes;
  return m.start + 2 * row % span + 2 * row / span * across + column % 8 * span + column / 8 * down;
}

}  // namespace

SharedMatrix SharedMatrix::for_warpgroup(uint64_t descriptor, bool is_transposed) {
  return from_fields(descriptor, std::array{16, 128, 64, 32}[descriptor >> 62], is_transposed);
}

SharedMatrix SharedMatrix::for_tensor_memory(uint64_t descriptor, bool is_transposed) {
  if ((descriptor >> 46 & 7) != 1)
    throw Stop(Fault::undefined_behaviour, "a matrix descriptor for tcgen05 must have version 1");
  return from_fields(descriptor, std::array{16, 0, 128, 0, 64, 0, 32, 0}[descriptor >> 61],
                     is_transposed);
}

std::vector<float> SharedMatrix::read(Warp& warp, int lane, Block& block, int first_row, int rows,
                                      Type type, WorkGroups& groups) const {
  const std::vector<float>& value_of_bits = values_of_type(type);
  RaceDetector& races = block.races();
  std::vector<float> values(size_t{kDepth} * rows);
  std::vector<int64_t> held;
  for (int row = 0; row < rows; row += is_transposed ? kPiece : 1) {
    for (int column = 0; column < kDepth; column += is_transposed ? 1 : kPiece) {
      const int64_t offset =
          swizzled(piece_address(*this, first_row + row, column), swizzle_bytes) - kSharedStart;
      if (offset < 0 || offset + 16 > std::ssize(block.shared_memory())) {
        throw Stop(Fault::out_of_bounds,
                   text("a product's operand at byte {} of shared memory", offset), lane);
      }
      races.check(warp.thread_number(lane), warp.pc(), Use::bulk_read,
                  held.emplace_back(block.watched(offset)), 16);
      std::array<uint16_t, kPiece> bits;
      std::memcpy(bits.data(), &block.shared_memory()[offset], sizeof(bits));
      for (int i = 0; i < kPiece; ++i)
        values[column * rows + row + (is_transposed ? i : i * rows)] = value_of_bits[bits[i]];
    }
  }
  const auto when = races.now(warp.thread_number(lane), warp.pc(), Use::bulk_read);
  groups.add([&races, when, held = std::move(held)](Warp&, int) {
    for (const int64_t offset : held) races.complete(when, offset, 16);
  });
  return values;
}

void add_row_product(float* sums, const float* left, int64_t stride,
                     const std::vector<float>& right) {
  const size_t columns = right.size() / SharedMatrix::kDepth;
  for (int k = 0; k < SharedMatrix::kDepth; ++k) {
    const float factor = left[k * stride];
    const float* row = &right[k * columns];
#pragma omp simd
    for (size_t column = 0; column < columns; ++column) sums[column] += factor * row[column];
  }
}

}  // namespace ptxsim
