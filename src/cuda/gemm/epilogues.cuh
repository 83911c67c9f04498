// What becomes of a product's sums. An epilogue sees runs of kRun neighbouring columns of one row,
// and knows nothing of how a main loop holds them. What depends only on the row, or only on the
// columns, it prepares in steps of their own, so that a main loop can reuse either. Reading a run's
// other inputs is a step too, so that several reads can be on their way.
//
//   Row row(int row);                  Columns columns(int first);
//   Input input(Row, int first);       void finish(Row, Columns, Input, runs[kJoined]);
#pragma once

#include "cuda/gemm/gemm.h"
#include "cuda/gemm/scales.cuh"
#include "cuda/tile/activations.cuh"

namespace solkern::cuda {

// Undoes the operands' scales, and adds the bias.
template <int kRun>
class LayerColumns {
 public:
  SOLKERN_DEVICE LayerColumns(const Layer& layer, int first)
      : scales_(layer.weight.scales != nullptr
                    ? Run<kRun>::load(layer.weight.scales, DType::float32, first)
                    : Run<kRun>::all(1)),
        biases_(Run<kRun>::load_or(0, layer.bias, first)) {}

  SOLKERN_DEVICE Run<kRun> outputs(const Run<kRun>& sums, float row_scale) const {
    return map(
        [&](float sum, float scale, float bias) { return fmaf(sum * row_scale, scale, bias); },
        sums, scales_, biases_);
  }

 private:
  Run<kRun> scales_;
  Run<kRun> biases_;
};

// A row that becomes another kernel's operand.
struct OperandRow {
  template <class Bound>
  static SOLKERN_DEVICE OperandRow make(const Rows& x, int row, Bound bound) {
    return {row, scale_of(x, row), Scale(x.scales != nullptr ? bound() : 0x1p14F)};
  }

  template <DType kType>
  SOLKERN_DEVICE void store(const Run<kVector>& run, const Rows& target, int64_t offset,
                            bool is_first) const {
    map([&](float value) { return value * target_scale.factor(); }, run)
        .store(target.data, kType, offset);
    if (is_first && target.scales != nullptr) target.scales[index] = target_scale.inverse();
  }

  int index;
  float x_scale;
  Scale target_scale;
};

// `layer` is the first of the epilogue's layers that this tile uses.
template <class Epilogue, DType kType>
struct EpilogueSteps;

template <DType kType>
struct EpilogueSteps<Projection, kType> {
  static constexpr int kRun = Projection::kRun;
  struct Input {};
  using Row = OperandRow;
  struct Columns {
    int first;
    LayerColumns<kRun> layer;
  };

  SOLKERN_DEVICE Row row(int index) const {
    return Row::make(x, index, [&] {
      return output_bound(epilogue.layers[layer], epilogue.input_norms, index);
    });
  }
  SOLKERN_DEVICE Columns columns(int first) const {
    return {first, {epilogue.layers[layer], first}};
  }
  SOLKERN_DEVICE Input input(const Row&, int) const { return {}; }
  SOLKERN_DEVICE void finish(const Row& row, const Columns& at, Input,
                             const Run<kRun> (&sums)[1]) const {
    const Rows& target = epilogue.targets[layer];
    row.store<kType>(at.layer.outputs(sums[0], row.x_scale), target,
                     at.first / kVector * target.stride + int64_t{row.index} * kVector,
                     at.first == 0);
  }

  const Rows& x;
  const Projection& epilogue;
  int layer;
};

template <DType kType>
struct EpilogueSteps<Gated, kType> {
  static constexpr int kRun = Gated::kRun;
  struct Input {};
  using Row = OperandRow;
  struct Columns {
    int first;
    LayerColumns<kRun> gate;
    LayerColumns<kRun> up;
  };

  // No activation is larger than its argument.
  SOLKERN_DEVICE Row row(int index) const {
    return Row::make(x, index, [&] {
      return output_bound(epilogue.layers[0], epilogue.input_norms, index) *
             output_bound(epilogue.layers[1], epilogue.input_norms, index);
    });
  }
  SOLKERN_DEVICE Columns columns(int first) const {
    return {first, {epilogue.layers[0], first}, {epilogue.layers[1], first}};
  }
  SOLKERN_DEVICE Input input(const Row&, int) const { return {}; }
  SOLKERN_DEVICE void finish(const Row& row, const Columns& at, Input,
                             const Run<kRun> (&sums)[2]) const {
    const Run<kRun> hidden =
        map([](float gate, float up) { return gate * up; },
            activate(at.gate.outputs(sums[0], row.x_scale), epilogue.activation),
            at.up.outputs(sums[1], row.x_scale));
    row.store<kType>(hidden, epilogue.target, row.index * epilogue.target.stride + at.first,
                     at.first == 0);
  }

  const Rows& x;
  const Gated& epilogue;
  int layer;
};

template <DType kType>
struct EpilogueSteps<Residual, kType> {
  static constexpr int kRun = Residual::kRun;
  using Input = Run<kRun>;
  struct Row {
    int index;
    float x_scale;
  };
  struct Columns {
    int first;
    LayerColumns<kRun> layer;
  };

  SOLKERN_DEVICE Row row(int index) const { return {index, scale_of(x, index)}; }
  SOLKERN_DEVICE Columns columns(int first) const { return {first, {epilogue.layers[0], first}}; }
  SOLKERN_DEVICE Input input(const Row& row, int first) const {
    const View<2>& residual = epilogue.residual;
    if (residual.data == nullptr) return Input::all(0);
    return Input::load(residual.data, dtype_of(residual), offset_of(residual, row.index) + first);
  }
  SOLKERN_DEVICE void finish(const Row& row, const Columns& at, const Input& residual,
                             const Run<kRun> (&sums)[1]) const {
    const Run<kRun> y = map([](float a, float b) { return a + b; },
                            at.layer.outputs(sums[0], row.x_scale), residual);
    y.store(epilogue.target.data, dtype_of(epilogue.target),
            offset_of(epilogue.target, row.index) + at.first);
  }

  // Tells the compiler that the other 16-bit type cannot come.
  static SOLKERN_DEVICE DType dtype_of(const View<2>& view) {
    return view.dtype == DType::float32 ? DType::float32 : kType;
  }

  const Rows& x;
  const Residual& epilogue;
  int layer;
};

}  // namespace solkern::cuda
