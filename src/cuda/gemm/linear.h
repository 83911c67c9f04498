// Linear layers: each function is one product, with its own epilogue.
#pragma once

#include <span>

#include "cuda/gemm/conversion.h"
#include "cuda/gemm/gemm.h"

namespace solkern::cuda {

class LinearLayers {
 public:
  LinearLayers(LaunchPlan& plan, Conversion& conversion) : plan_(plan), conversion_(conversion) {}

  // Up to three layers of one shape. Each target is made of strips, as Projection says.
  void project(const Activations& x, std::span<const Weights> layers, std::span<const Rows> targets,
               int row_stride) const;
  // Returns activation(gate(x)) ∘ up(x).
  Activations gate(const Activations& x, const Weights& gate, const Weights& up,
                   Activation activation) const;
  // target = layer(x) + residual, for matrices with aligned rows. The residual may be absent.
  // If the inputs are split, the target is only written when the result is joined: by join(), or by
  // the next kernel that reads the target. The result's workspace must be kept until then.
  [[nodiscard]] SplitSums add(const Activations& x, const Weights& layer, const Tensor& residual,
                              const Tensor& target) const;
  void join(const SplitSums& unjoined) const;

 private:
  LaunchPlan& plan_;
  Conversion& conversion_;
};

}  // namespace solkern::cuda
