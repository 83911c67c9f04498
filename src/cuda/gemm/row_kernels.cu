// A warp goes over its row several times, and finds it in the cache after the first.
#include "cuda/gemm/row_kernels.h"
#include "cuda/gemm/scales.cuh"
#include "cuda/ptx/approximate.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace solkern::cuda {
namespace {

constexpr int kThreads = kRowsInBlock * kWarpSize;
using Four = Run<4>;

SOLKERN_DEVICE int64_t own_row() { return int64_t{blockIdx.x} * kRowsInBlock + warp_index(); }

// Calls visit(load(column), column) for this lane's columns, with kBatch loads in flight.
template <int kBatch, class Load, class Visitor>
SOLKERN_DEVICE void for_each_four(int columns, Load load, Visitor visit) {
  constexpr int kStep = 4 * kWarpSize;
#pragma unroll 1
  for (int first = 4 * lane_index(); first < columns; first += kBatch * kStep) {
    Four fours[kBatch];
    SOLKERN_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * kStep < columns) fours[i] = load(first + i * kStep);
    }
    SOLKERN_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * kStep < columns) visit(fours[i], first + i * kStep);
    }
  }
}

template <int kBatch, class Load>
SOLKERN_DEVICE float largest_magnitude(int columns, Load load) {
  float largest = 0;
  for_each_four<kBatch>(columns, load, [&](const Four& four, int) {
    for (const float value : four.values) largest = fmaxf(largest, fabsf(value));
  });
  return maximum_over_lanes(largest);
}

template <int kBatch, class Load>
SOLKERN_DEVICE void store_scaled(int columns, Load load, const Rows& to, const Norms& norms,
                                 int64_t row) {
  const Scale scale(largest_magnitude<kBatch>(columns, load));
  uint16_t* const target = to.data + row * to.stride;
  float squares = 0;
  for_each_four<kBatch>(columns, load, [&](const Four& four, int column) {
    const Four scaled = map([&](float value) { return value * scale.factor(); }, four);
    for (const float value : scaled.values) squares += value * value;
    scaled.store(target, DType::float16, column);
  });
  squares = sum_over_lanes(squares);
  if (lane_index() != 0) return;
  to.scales[row] = scale.inverse();
  raise(norms, row, squares * reciprocal_root(squares) * scale.inverse());
}

SOLKERN_DEVICE void convert_row(const ConvertParams& p) {
  constexpr int kBatch = 3;
  int index = p.job_count - 1;
  while (p.jobs[index].first_row > own_row()) --index;
  const ConvertParams::Job& job = p.jobs[index];
  const int64_t row = own_row() - job.first_row;
  const auto load = [source = job.source + row * job.stride](int column) {
    return Four::load(source, DType::float32, column);
  };
  if (job.target.data != nullptr)
    return store_scaled<kBatch>(job.columns, load, job.target, job.norms, row);
  const float largest = largest_magnitude<kBatch>(job.columns, load);
  if (lane_index() == 0) raise(job.norms, row, largest);
}

// Its registers fit beside a product's. Even when it overlaps, it must not end before the launch
// before it does, or the one after could overtake that. One warp that waits is enough.
__global__ void __maxnreg__(32) convert(const __grid_constant__ ConvertParams p) {
  if (!p.overlaps) wait_for_earlier_launch();
  let_next_launch_start();
  if (own_row() < p.rows) convert_row(p);
  if (own_row() == p.rows - 1) wait_for_earlier_launch();
}

// The mean is removed before the variance is summed, for rows far from zero.
__global__ void __launch_bounds__(kThreads) layer_norm(const __grid_constant__ LayerNormParams p) {
  follow_earlier_launch();
  constexpr int kBatch = 5;
  const int64_t row = own_row();
  if (row >= p.rows) return;
  const int columns = (p.width + kVector - 1) / kVector * kVector;
  const auto load = [&](int column) {
    return Four::load(p.x.data, p.x.dtype, offset_of(p.x, row) + column);
  };
  const auto mean_of = [&](auto term) {
    float sum = 0;
    for_each_four<kBatch>(columns, load, [&](const Four& four, int column) {
      SOLKERN_UNROLL
      for (int i = 0; i < 4; ++i) sum += column + i < p.width ? term(four[i]) : 0;
    });
    return __fdividef(sum_over_lanes(sum), static_cast<float>(p.width));
  };
  const float mean = mean_of([](float x) { return x; });
  const float factor =
      reciprocal_root(mean_of([&](float x) { return (x - mean) * (x - mean); }) + p.epsilon);

  const auto normalised = [&](int column) {
    Four y =
        map([&](float x, float weight, float bias) { return (x - mean) * factor * weight + bias; },
            load(column), Four::load_or(1, p.weight, column), Four::load_or(0, p.bias, column));
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i) y[i] = column + i < p.width ? y[i] : 0;
    return y;
  };
  if (p.target.scales != nullptr)
    return store_scaled<2>(columns, normalised, p.target, p.norms, row);
  for_each_four<2>(columns, normalised, [&](const Four& y, int column) {
    y.store(p.target.data, p.target_dtype, row * p.target.stride + column);
  });
}

}  // namespace

Kernel<ConvertParams> convert_kernel() { return {convert, kThreads}; }
Kernel<LayerNormParams> layer_norm_kernel() { return {layer_norm, kThreads}; }

}  // namespace solkern::cuda
