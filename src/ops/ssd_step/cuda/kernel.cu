// h ← exp(dt·a)·h + dt·x·bᵀ;  y = (h·c + d∘x) ∘ silu(z), for one token.
//
// It is bound by memory. A warp takes four rows of one state, with its lanes along them, and asks
// for 128 columns of all four before it uses any.
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/activations.cuh"
#include "ops/ssd_step/cuda/kernel.h"

namespace solkern::cuda {
namespace {

using Params = SsdStepKernelParams;
constexpr int kRows = 4;
constexpr int kEach = 4;  // A lane's columns at a time.
constexpr int kThreads = Params::kRowsInBlock / kRows * kWarpSize;

template <DType kStateType>
__global__ void __launch_bounds__(kThreads, 3) ssd_step(const __grid_constant__ Params p) {
  follow_earlier_launch();
  const unsigned item = blockIdx.x / p.blocks_in_head / p.heads;
  const unsigned head = blockIdx.x / p.blocks_in_head % p.heads;
  const unsigned group = head / p.heads_in_group;
  const int first_row = blockIdx.x % p.blocks_in_head * Params::kRowsInBlock + kRows * warp_index();
  const int rows = min(kRows, p.head_size - first_row);
  if (rows <= 0) return;
  const int64_t slot = p.state_indices.data != nullptr ? load_index(p.state_indices, item) : item;
  View<4> state = p.state;
  state.dtype = kStateType;

  // Lane r has row r's numbers.
  const int own_row = first_row + min(lane_index() % kRows, rows - 1);
  const float x = load_float(p.x, item, head, own_row);
  float dt = load_float(p.dt, item, head, own_row) + load_float_or(0, p.dt_bias, head, own_row);
  if (p.dt_softplus) dt = softplus(dt);
  const float row_decay = exp2(kLog2E * dt * load_float(p.a, head, own_row));

  float sums[kRows] = {};
  const bool has_slot = slot >= 0 && slot < p.slots;
#pragma unroll 1
  for (int done = 0; has_slot && done < p.state_size; done += kEach * kWarpSize) {
    const int first = opaque(done);
    const auto for_columns = [&](auto visit) {
      SOLKERN_UNROLL
      for (int i = 0; i < kEach; ++i) {
        if (const int n = first + i * kWarpSize + lane_index(); n < p.state_size) visit(i, n);
      }
    };
    float h[kRows][kEach], b[kEach], c[kEach];
    SOLKERN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (r < rows)
        for_columns(
            [&](int i, int n) { h[r][i] = load_float(state, slot, head, first_row + r, n); });
    }
    for_columns([&](int i, int n) {
      b[i] = load_float(p.b, item, group, n);
      c[i] = load_float(p.c, item, group, n);
    });
    SOLKERN_UNROLL
    for (int r = 0; r < kRows && r < rows; ++r) {
      const float step = __shfl_sync(kAllLanes, dt, r);
      const float input = __shfl_sync(kAllLanes, dt * x, r);
      const float shared_decay = __shfl_sync(kAllLanes, row_decay, r);
      for_columns([&](int i, int n) {
        const float decay = p.a.strides[2] == 0
                                ? shared_decay
                                : exp2(kLog2E * step * load_float(p.a, head, first_row + r, n));
        const float value = fmaf(decay, h[r][i], input * b[i]);
        store_float(value, state, slot, head, first_row + r, n);
        sums[r] = fmaf(value, c[i], sums[r]);
      });
    }
  }

  float y = 0;
  SOLKERN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const float sum = sum_over_lanes(sums[r]);
    if (lane_index() == r) y = sum;
  }
  if (lane_index() >= rows) return;
  if (p.d.data != nullptr) y = fmaf(load_float(p.d, head, own_row), x, y);
  if (p.z.data != nullptr) y *= silu(load_float(p.z, item, head, own_row));
  store_float(has_slot ? y : slot < 0 ? 0 : kNaN, p.output, item, head, own_row);
}

}  // namespace

Kernel<Params> ssd_step_kernel(DType state_dtype) {
  if (state_dtype == DType::float32) return {ssd_step<DType::float32>, kThreads};
  return for_16_bit_type(state_dtype, []<DType kType>() {
    return Kernel<Params>{ssd_step<kType>, kThreads};
  });
}

}  // namespace solkern::cuda
