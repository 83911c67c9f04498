// epilogue(x·weightᵀ) with mma.sync.
//
// A block makes one tile. Slices of 64 inputs stream through a ring in shared memory, and each warp
// loads its next fragments while it multiplies the current ones. A warp has 64 columns, of which
// half are the gate's if there is one.
#pragma once

#include "cuda/gemm/kernels.h"
#include "cuda/gemm/warp_epilogue.cuh"
#include "cuda/ptx/cp_async.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/shared_tiles.cuh"

namespace solkern::cuda {

template <DType kType, int kRows, int kColumns, int kStages, class Epilogue>
class Gemm {
  static constexpr int kWarpRows = kRows == 64 ? 16 : 64;
  static constexpr int kWarpColumns = 64;
  static constexpr int kJoined = Epilogue::kJoined;
  static constexpr int kOutputs = kColumns / kJoined;
  static constexpr int kWarpOutputs = kWarpColumns / kJoined;

  static constexpr int kWarps = kRows / kWarpRows * (kColumns / kWarpColumns);

  using Finish = WarpEpilogue<kType, Epilogue, kWarpRows, kWarpOutputs>;
  static constexpr int kRun = Epilogue::kRun;
  static constexpr int kGroup = Finish::kGroup;

 public:
  static constexpr int kThreads = kWarps * kWarpSize;

  struct Stage {
    SwizzledTile<kRows, kSlice> x;
    SwizzledTile<kColumns, kSlice> weight;
  };
  struct Shared {
    Stage stages[kStages];
    TileTerms<Epilogue, kRows, kOutputs> terms;
  };

  SOLKERN_DEVICE explicit Gemm(const GemmParams<Epilogue>& p)
      : p_(p), place_(place_of_tile(p, blockIdx.x)) {}

  SOLKERN_DEVICE void multiply() {
    for (int slice = 0; slice < kStages - 1; ++slice) fetch(slice, slice);
    shared_memory<Shared>().terms.template prepare<kThreads>(p_, corner(), thread_index());
    int reading = 0;
    int writing = kStages - 1;
    Fragments fragments[2];
    wait_for_slice();
    fragments[0] = load(reading, 0);
#pragma unroll 1
    for (int slice = 0; slice < place_.slices; ++slice) {
      SOLKERN_UNROLL
      for (int step = 0; step < kSlice / kFragment; ++step) {
        const int next = (step + 1) * kFragment % kSlice;
        if (next == 0) {
          wait_for_slice();
          writing = reading;
          reading = reading + 1 < kStages ? reading + 1 : 0;
        }
        fragments[(step + 1) % 2] = load(reading, next);
        if (step == 0) fetch(slice + kStages - 1, writing);
        add_product<kType, kFragment>(sums_, fragments[step % 2].x, fragments[step % 2].weight);
      }
    }
    wait_for_copies<0>();
  }

  SOLKERN_DEVICE void finish() const {
    const Finish finish(p_, corner(), shared_memory<Shared>().terms, warp_row(),
                        warp_column() / kJoined);
    finish([&](int joined, int first) {
      typename Finish::Group group;
      group.for_each([&](float& sum, Place at) {
        sum = sums_.pair(at.slot, (joined * kWarpOutputs + first) / 8 + at.across)[at.in_pair];
      });
      return group;
    });
  }

 private:
  struct Fragments {
    Operand<kWarpRows, kFragment> x;
    Operand<kWarpColumns, kFragment> weight;
  };

  SOLKERN_DEVICE Corner corner() const {
    return {place_, place_.row_tile * kRows, place_.column_tile * kOutputs};
  }

  static SOLKERN_DEVICE int warp_row() { return warp_index() % (kRows / kWarpRows) * kWarpRows; }
  static SOLKERN_DEVICE int warp_column() {
    return warp_index() / (kRows / kWarpRows) * kWarpColumns;
  }

  // The tile's row for one of a layer's outputs. It moves bits, so it applies to a sum term by
  // term.
  static constexpr unsigned tile_row_of(unsigned output) {
    const unsigned lane = output % kGroup / kRun;
    const unsigned pair = output % kRun / 2;
    return output / kWarpOutputs * kWarpColumns + output % kWarpOutputs / kGroup * kGroup +
           8 * pair + 2 * lane + output % 2;
  }

  static SOLKERN_DEVICE void wait_for_slice() {
    wait_for_copies<kStages - 2>();
    __syncthreads();
  }

  // Slices past the end become zeros, and read nothing.
  SOLKERN_DEVICE void fetch(int slice, int stage) const {
    Stage& to = shared_memory<Shared>().stages[stage];
    const int input = (place_.first_slice + slice) * kSlice;
    const int inputs = slice < place_.slices ? p_.inputs - input : 0;
    const auto part = [&](const Rows& rows, int first, int end) {
      return GlobalRows{rows.data + first * rows.stride + input, rows.stride, end - first, inputs};
    };
    to.x.template fetch<kThreads>(part(p_.x, place_.row_tile * kRows, p_.rows));
    SOLKERN_UNROLL
    for (int joined = 0; joined < kJoined; ++joined) {
      const Rows& weight = p_.epilogue.layers[place_.layer + joined].weight;
      to.weight.template fetch<kThreads, kOutputs>(
          part(weight, place_.column_tile * kOutputs, p_.outputs), [&](int corner, int row) {
            const unsigned shared_part = tile_row_of(corner) + joined * kWarpOutputs;
            return RowPlace{shared_part / 8 * 8, shared_part % 8 + tile_row_of(row)};
          });
    }
    commit_copies();
  }

  static SOLKERN_DEVICE Fragments load(int stage, int k) {
    const Stage& tiles = shared_memory<Shared>().stages[stage];
    return {Operand<kWarpRows, kFragment>::template load<Side::left>(from(tiles.x, warp_row(), k)),
            Operand<kWarpColumns, kFragment>::template load<Side::right>(
                from(tiles.weight, warp_column(), k))};
  }

  const GemmParams<Epilogue>& p_;
  TilePlace place_;
  Accumulator<kWarpRows, kWarpColumns> sums_;
};

template <class Tile, class Epilogue>
__global__ void __launch_bounds__(Tile::kThreads, 1)
    gemm(const __grid_constant__ GemmParams<Epilogue> p) {
  follow_earlier_launch();
  Tile tile(p);
  tile.multiply();
  tile.finish();
}

template <int kRows, int kColumns, int kStages, class Epilogue>
struct MmaSyncKernel {
  static constexpr GemmTile kTile = {
      .rows = kRows, .columns = kColumns, .blocks = 1, .sums_in_cycle = 16};

  static Kernel<GemmParams<Epilogue>> kernel(DType dtype) {
    return for_16_bit_type(dtype, []<DType kType>() {
      using Tile = Gemm<kType, kRows, kColumns, kStages, Epilogue>;
      return Kernel<GemmParams<Epilogue>>{gemm<Tile, Epilogue>, Tile::kThreads,
                                          sizeof(typename Tile::Shared)};
    });
  }

  static bool serves(const DeviceInfo& device, const GemmCall<Epilogue>& call) {
    return device.blocks_that_fit(kernel(call.dtype).shared_bytes) > 0;
  }

  static void launch(const LaunchPlan& plan, const GemmCall<Epilogue>& call,
                     const GemmTiling& tiling) {
    plan.launch(kernel(call.dtype), tiling.tiles(), call.params(tiling));
  }
};

template <class Epilogue>
auto register_mma_sync(GemmKernels<Epilogue>& set) {
  return std::array{register_gemm<MmaSyncKernel<64, 64, 4, Epilogue>>(set, "64x64"),
                    register_gemm<MmaSyncKernel<128, 128, 3, Epilogue>>(set, "128x128"),
                    register_gemm<MmaSyncKernel<128, 256, 3, Epilogue>>(set, "128x256")};
}

}  // namespace solkern::cuda
