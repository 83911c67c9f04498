// Copies between any strides and floating-point dtypes, and pads with zeros.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/runtime/copy_kernel.h"
#include "cuda/tile/elements.cuh"

namespace solkern::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kLast = Extents::kMaxRank - 1;

__global__ void __launch_bounds__(kWarps* kWarpSize, 2) copy(const __grid_constant__ CopyParams p) {
  follow_earlier_launch();
  const int64_t piece = int64_t{blockIdx.x} * kWarps + warp_index();
  if (piece >= p.pieces) return;
  int64_t at[kLast];
  int64_t row = piece / p.pieces_in_row;
  int64_t present = p.from.shape[kLast];
  SOLKERN_UNROLL
  for (int axis = kLast - 1; axis >= 0; --axis) {
    at[axis] = row % p.to.shape[axis];
    row /= p.to.shape[axis];
    if (at[axis] >= p.from.shape[axis]) present = 0;
  }
  const int64_t first = piece % p.pieces_in_row * CopyParams::kPiece + lane_index();
  float values[CopyParams::kPiece / kWarpSize];
  int64_t column = first;
  SOLKERN_UNROLL
  for (float& value : values) {
    value =
        column < present ? load_float(p.from.view, at[0], at[1], at[2], at[3], at[4], column) : 0;
    column += kWarpSize;
  }
  column = first;
  SOLKERN_UNROLL
  for (const float value : values) {
    if (column >= p.to.shape[kLast]) break;
    store_float(value, p.to.view, at[0], at[1], at[2], at[3], at[4], column);
    column += kWarpSize;
  }
}

}  // namespace

Kernel<CopyParams> copy_kernel() { return {copy, kWarps * kWarpSize}; }

}  // namespace solkern::cuda
