// ldmatrix, stmatrix, movmatrix and mma.sync
//
// Fragments are made of 8×8 squares. A square of 16-bit elements is one register in each lane: lane
// 4r + c holds row r, columns 2c and 2c + 1. A square of float32 takes two registers.
#include "checks/report.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"
#include "instructions/whole_warp.h"

namespace ptxsim {
namespace {

constexpr int kSide = 8;

constexpr int row_of(int lane) { return lane / 4; }
constexpr int column_of(int lane) { return lane % 4 * 2; }

// Lanes 8i to 8i + 7 give the addresses of the rows of square i.
Execute load_matrix(Decoder& decoder) {
  take_whole_warp(decoder);
  decoder.require({"m8n8"});
  decoder.require({"b16"});
  decoder.require({"x1", "x2", "x4"});
  const bool transposes = decoder.take("trans");
  const Space space = decoder.take_space();
  const std::vector<Slot> targets = decoder.targets();
  const Address address = decoder.address(space);
  const Mask row_lanes = kAllLanes >> (kWarpSize - kSide * targets.size());
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const Pointers rows = access(warp, row_lanes, address, 2 * kSide, Use::read);
    for (size_t i = 0; i < targets.size(); ++i) {
      uint16_t square[kSide][kSide];
      for (int row = 0; row < kSide; ++row)
        std::memcpy(square[row], rows[kSide * i + row], sizeof(square[row]));
      Lanes& values = warp.write(targets[i]);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const int r = row_of(lane);
        const int c = column_of(lane);
        values[lane] = transposes ? uint32_t{square[c + 1][r]} << 16 | square[c][r]
                                  : uint32_t{square[r][c + 1]} << 16 | square[r][c];
      }
    }
  };
}

Execute transpose_matrix(Decoder& decoder) {
  take_whole_warp(decoder);
  decoder.require({"m8n8"});
  decoder.require({"trans"});
  decoder.require({"b16"});
  const Slot target = decoder.target();
  const Slot source = decoder.source();
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const Lanes square = warp.read(source);  // A copy, since it may also be the target.
    const auto element = [&](int row, int column) {
      return square[4 * row + column / 2] >> column % 2 * 16 & 0xFFFF;
    };
    for (int lane = 0; lane < kWarpSize; ++lane) {
      warp.write(target)[lane] =
          element(column_of(lane) + 1, row_of(lane)) << 16 | element(column_of(lane), row_of(lane));
    }
  };
}

Execute store_matrix(Decoder& decoder) {
  take_whole_warp(decoder);
  decoder.require({"m8n8"});
  decoder.require({"b16"});
  decoder.require({"x1", "x2", "x4"});
  const bool transposes = decoder.take("trans");
  const Address address = decoder.address(decoder.take_space());
  const std::vector<Slot> sources = decoder.sources();
  const Mask row_lanes = kAllLanes >> (kWarpSize - kSide * sources.size());
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const Pointers rows = access(warp, row_lanes, address, 2 * kSide, Use::write);
    for (size_t i = 0; i < sources.size(); ++i) {
      for (int element = 0; element < kSide * kSide; ++element) {
        const int row = transposes ? element % kSide : element / kSide;
        const ptrdiff_t column = transposes ? element / kSide : element % kSide;
        write_bytes(warp, rows[kSide * i + row] + 2 * column,
                    warp.read(sources[i])[element / 2] >> element % 2 * 16, 2);
      }
    }
  };
}

// D = A·B + C, with A of 16 × depth and B of depth × 8. A's squares go down and then across. B's
// squares are held transposed.
struct MatrixProduct {
  static constexpr int kRows = 2 * kSide;

  void operator()(Warp& warp, Mask lanes) const {
    require_whole_warp(lanes);
    const int depth = kSide * static_cast<int>(b.size());
    float left[kRows][2 * kSide] = {};
    float right[2 * kSide][kSide] = {};
    for (int i = 0; i < std::ssize(a); ++i) {
      read_square(warp.read(a[i]), [&](int row, int k, float value) {
        left[i % 2 * kSide + row][i / 2 * kSide + k] = value;
      });
    }
    for (int i = 0; i < std::ssize(b); ++i) {
      read_square(warp.read(b[i]),
                  [&](int column, int k, float value) { right[i * kSide + k][column] = value; });
    }
    float sums[kRows][kSide];
    for (int row = 0; row < kRows; ++row) {
      float sum[kSide] = {};
      for (int k = 0; k < depth; ++k) {
#pragma omp simd
        for (int column = 0; column < kSide; ++column)
          sum[column] += left[row][k] * right[k][column];
      }
      std::copy_n(sum, kSide, sums[row]);
    }
    std::array<Lanes, 4> results;  // D may name C's registers in another order.
    for (int i = 0; i < 4; ++i) {
      const Lanes& addends = warp.read(c[i]);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const float sum = sums[i / 2 * kSide + row_of(lane)][column_of(lane) + i % 2];
        results[i][lane] = std::bit_cast<uint32_t>(
            sum + std::bit_cast<float>(static_cast<uint32_t>(addends[lane])));
      }
    }
    for (int i = 0; i < 4; ++i) warp.write(d[i]) = results[i];
    ++warp.counts().tensor_core_instructions;
    const int64_t flops = int64_t{2} * kRows * kSide * depth;
    warp.counts().tensor_core_flops += flops;
    warp.work().mma_sync_flops += flops;
  }

  template <class Put>
  void read_square(const Lanes& pairs, Put put) const {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      put(row_of(lane), column_of(lane), value_of_bits[pairs[lane] & 0xFFFF]);
      put(row_of(lane), column_of(lane) + 1, value_of_bits[pairs[lane] >> 16 & 0xFFFF]);
    }
  }

  const float* value_of_bits;
  std::vector<Slot> d, a, b, c;
};

Execute multiply_matrices(Decoder& decoder) {
  take_whole_warp(decoder);
  const size_t squares_deep = decoder.require({"m16n8k16", "m16n8k8"}) == "m16n8k16" ? 2 : 1;
  decoder.require({"row"});
  decoder.require({"col"});
  decoder.require({"f32"});
  decoder.require({"f32"});
  const std::string_view name = decoder.require({"f16", "bf16"});
  decoder.require({name});
  MatrixProduct product{values_of_type(Type::named(name).value()).data(), decoder.targets(),
                        decoder.sources(), decoder.sources(), decoder.sources(kF32)};
  if (product.d.size() != 4 || product.c.size() != 4 || product.a.size() != 2 * squares_deep ||
      product.b.size() != squares_deep) {
    decoder.unsupported("its fragments have the wrong sizes");
  }
  return product;
}

}  // namespace

Family matrix_instructions() {
  return {{"ldmatrix", load_matrix},
          {"stmatrix", store_matrix},
          {"movmatrix", transpose_matrix},
          {"mma", multiply_matrices}};
}

}  // namespace ptxsim
