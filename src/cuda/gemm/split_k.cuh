// Joins the splits of a product. The kernel that next reads the rows does it, which saves a launch.
#pragma once

#include "cuda/gemm/epilogues.cuh"
#include "cuda/tile/raw_elements.cuh"

namespace solkern::cuda {

// The block's kThreads threads finish the target's elements from `begin` to `end`, counted row by
// row. Each thread has kBatch runs of four splits on their way at a time.
template <int kThreads, int kBatch>
SOLKERN_DEVICE void join_splits(const SplitSums& p, unsigned begin, unsigned end) {
  constexpr int kRun = Residual::kRun;
  constexpr int kStep = kThreads * kRun;
  constexpr int kSplitsAtOnce = 4;
  using Four = Run<kRun>;
  const auto add = [](float a, float b) { return a + b; };
  const Layer& layer = p.epilogue.layers[0];
  const View<2>& residual = p.epilogue.residual;
  const View<2>& target = p.epilogue.target;
  const unsigned size = p.rows * p.outputs;
#pragma unroll 1
  for (unsigned first = begin + thread_index() * kRun; first < end; first += kBatch * kStep) {
    // Past the end, the first run is read again.
    const auto own = [&](int i) { return first + i * kStep < end ? first + i * kStep : first; };
    const auto row = [&](int i) { return own(i) / p.outputs; };
    const auto column = [&](int i) { return own(i) % p.outputs; };
    float x_scales[kBatch];
    Four scales[kBatch];
    RawRun<kRun> biases[kBatch];
    RawRun<kRun> residuals[kBatch];
    Four sums[kBatch];
    SOLKERN_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      x_scales[i] = scale_of(p.x, row(i));
      scales[i] = weight_scales(layer, column(i));
      biases[i] = RawRun<kRun>::load_if(layer.bias.data != nullptr, layer.bias.data,
                                        layer.bias.dtype, column(i));
      residuals[i] = RawRun<kRun>::load_if(residual.data != nullptr, residual.data, residual.dtype,
                                           offset_of(residual, row(i)) + column(i));
      sums[i] = Four::all(0);
    }
#pragma unroll 1
    for (int split = 0; split < p.splits; split += kSplitsAtOnce) {
      Four parts[kSplitsAtOnce * kBatch];
      SOLKERN_UNROLL
      for (int i = 0; i < kSplitsAtOnce * kBatch; ++i) {
        const int part = split + i / kBatch;
        parts[i] = part < p.splits && first + i % kBatch * kStep < end
                       ? Four::load(p.sums, DType::float32, part * size + own(i % kBatch))
                       : Four::all(0);
      }
      SOLKERN_UNROLL
      for (int i = 0; i < kSplitsAtOnce * kBatch; ++i) {
        sums[i % kBatch] = map(add, sums[i % kBatch], parts[i]);
      }
    }
    SOLKERN_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * kStep >= end) break;
      map(add, layer_outputs(sums[i], x_scales[i], scales[i], biases[i].value()),
          residuals[i].value())
          .store(target.data, target.dtype, offset_of(target, row(i)) + column(i));
    }
  }
}

}  // namespace solkern::cuda
