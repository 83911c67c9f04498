#pragma once

#include "cuda/gemm/linear.h"
#include "solkern/transformer_block.h"

namespace solkern::cuda {

// One attention layer, from its projections to its residual.
class AttentionLayer {
 public:
  // Adds its weights to the conversion.
  AttentionLayer(LaunchPlan& plan, Conversion& conversion, const Attention& attention,
                 int64_t batch);

  // target = residual + out(attention). Each batch item's rows must be one group of Norms. For self
  // attention, `source` is `x` itself. The conversion's next batch runs beside the projections.
  // The caller joins the result, as for LinearLayers::add.
  [[nodiscard]] SplitSums add(const Activations& x, const Activations& source,
                              const Tensor& residual, const Tensor& target);

  const std::array<Weights, 3>& projections() const { return projections_; }
  const Weights& out() const { return out_; }

 private:
  void pad_heads();
  Rows take_strips(int64_t rows);
  // Returns the queries, keys and values.
  std::array<Rows, 3> project(const Activations& x, const Activations& source,
                              bool makes_plain_rows);

  LaunchPlan& plan_;
  Conversion& conversion_;
  const Attention& attention_;
  int64_t batch_;
  int64_t head_size_;
  std::array<Weights, 3> projections_;  // Queries, keys and values.
  Weights out_;
};

}  // namespace solkern::cuda
