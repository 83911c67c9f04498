// What becomes of a product's sums. An epilogue sees runs of kRun neighbouring columns of one row,
// and knows nothing of how a main loop holds them. Its steps are apart, so that a main loop can
// take the first early and have several reads on their way:
//
//   RowTerms row_terms(GemmParams, layer, row, is_first);   Once for each row of a tile.
//   void read(inputs[], element_of);                        What else the runs need from memory.
//   void finish(Element, RowTerms, Input, outputs[kJoined]);
#pragma once

#include "cuda/gemm/gemm.h"
#include "cuda/gemm/scales.cuh"
#include "cuda/tile/activations.cuh"
#include "cuda/tile/load_runs.cuh"

namespace solkern::cuda {

struct Element {
  int row;
  int column;
};

struct alignas(8) RowTerms {
  float x_scale;
  float target_factor;
};

// Undoes the operands' scales, and adds the bias.
template <int kRun>
SOLKERN_DEVICE Run<kRun> layer_outputs(const Run<kRun>& sums, float x_scale,
                                       const Run<kRun>& weight_scales, const Run<kRun>& biases) {
  return map([&](float sum, float scale, float bias) { return fmaf(sum * x_scale, scale, bias); },
             sums, weight_scales, biases);
}

SOLKERN_DEVICE Run<4> weight_scales(const Layer& layer, int first) {
  return layer.weight.scales != nullptr ? Run<4>::load(layer.weight.scales, DType::float32, first)
                                        : Run<4>::all(1);
}

template <int kRun>
SOLKERN_DEVICE Run<kRun> gated(const Run<kRun>& gate, const Run<kRun>& up, Activation activation) {
  return map([](float a, float b) { return a * b; }, activate(gate, activation), up);
}

// For a row that becomes another kernel's operand. Its first tile stores its scale.
template <class Bound>
SOLKERN_DEVICE RowTerms operand_row_terms(const Rows& x, const Rows& target, int row, bool is_first,
                                          Bound bound) {
  if (x.scales == nullptr) return {1, 1};
  const float x_scale = x.scales[row];
  const Scale scale(bound());
  if (is_first) target.scales[row] = scale.inverse();
  return {x_scale, scale.factor()};
}

SOLKERN_DEVICE RowTerms row_terms(const GemmParams<Projection>& p, int layer, int row,
                                  bool is_first) {
  const Projection& own = p.epilogue;
  return operand_row_terms(p.x, own.targets[layer], row, is_first, [&] {
    return output_bound(own.layers[layer], norm_of(own.input_norms, row));
  });
}

SOLKERN_DEVICE RowTerms row_terms(const GemmParams<Gated>& p, int, int row, bool is_first) {
  const Gated& own = p.epilogue;
  return operand_row_terms(p.x, own.target, row, is_first, [&] {
    return gated_bound(own.layers[0], own.layers[1], norm_of(own.input_norms, row));
  });
}

SOLKERN_DEVICE RowTerms row_terms(const GemmParams<Residual>& p, int, int row, bool) {
  return {scale_of(p.x, row), 1};
}

template <DType kType>
SOLKERN_DEVICE void store_operand(const Run<kVector>& run, const RowTerms& row, const Rows& to,
                                  int64_t offset) {
  map([&](float value) { return value * row.target_factor; }, run).store(to.data, kType, offset);
}

struct WithoutInputs {
  struct Input {};
  template <int kCount, class ElementOf>
  SOLKERN_DEVICE void read(Input (&)[kCount], ElementOf) const {}
};

// `layer` is the first of the epilogue's layers that this tile uses.
template <class Epilogue, DType kType>
struct EpilogueSteps;

template <DType kType>
struct EpilogueSteps<Projection, kType> : WithoutInputs {
  SOLKERN_DEVICE EpilogueSteps(const Projection& epilogue, int layer)
      : target(epilogue.targets[layer]), row_stride(epilogue.row_stride) {}

  SOLKERN_DEVICE void finish(Element at, const RowTerms& row, Input,
                             const Run<kVector> (&outputs)[1]) const {
    store_operand<kType>(
        outputs[0], row, target,
        static_cast<unsigned>(at.column) / kVector * target.stride + int64_t{at.row} * row_stride);
  }

  Rows target;
  const int& row_stride;
};

template <DType kType>
struct EpilogueSteps<Gated, kType> : WithoutInputs {
  SOLKERN_DEVICE EpilogueSteps(const Gated& own, int) : epilogue(own) {}

  SOLKERN_DEVICE void finish(Element at, const RowTerms& row, Input,
                             const Run<kVector> (&outputs)[2]) const {
    const Rows& target = epilogue.target;
    store_operand<kType>(gated(outputs[0], outputs[1], epilogue.activation), row, target,
                         at.row * target.stride + at.column);
  }

  const Gated& epilogue;
};

template <DType kType>
struct EpilogueSteps<Residual, kType> {
  using Input = Run<Residual::kRun>;

  SOLKERN_DEVICE EpilogueSteps(const Residual& own, int) : epilogue(own) {}

  template <int kCount, class ElementOf>
  SOLKERN_DEVICE void read(Input (&inputs)[kCount], ElementOf element_of) const {
    const View<2>& residual = epilogue.residual;
    const auto offset = [&](int i) {
      const Element at = element_of(i);
      return offset_of(residual, at.row) + at.column;
    };
    load_runs_or(0, inputs, residual.data, dtype_of(residual), offset, [](int) { return true; });
  }

  SOLKERN_DEVICE void finish(Element at, const RowTerms&, const Input& residual,
                             const Input (&outputs)[1]) const {
    const View<2>& target = epilogue.target;
    map([](float a, float b) { return a + b; }, outputs[0], residual)
        .store(target.data, dtype_of(target), offset_of(target, at.row) + at.column);
  }

  // Tells the compiler that the other 16-bit type cannot come.
  static SOLKERN_DEVICE DType dtype_of(const View<2>& view) {
    return view.dtype == DType::float32 ? DType::float32 : kType;
  }

  const Residual& epilogue;
};

}  // namespace solkern::cuda
