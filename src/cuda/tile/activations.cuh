#pragma once

#include "cuda/ptx/approximate.cuh"
#include "cuda/tile/elements.cuh"
#include "solkern/linear.h"

namespace solkern::cuda {

SOLKERN_DEVICE float silu(float x) { return x * reciprocal(1 + exp2(-kLog2E * x)); }

SOLKERN_DEVICE float softplus(float x) { return fmaxf(x, 0) + log1pf(exp2(-kLog2E * fabsf(x))); }

// x·Φ(x), with erfc from formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7.
SOLKERN_DEVICE float gelu(float x) {
  const float t = reciprocal(fmaf(0.3275911F * 0.70710678F, fabsf(x), 1));
  const float series =
      t * (0.254829592F +
           t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = 0.5F * series * exp2(-0.5F * kLog2E * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

// SiLU and the tanh GELU are both x·σ(x·(linear + cubic·x²)). Unlike the hardware's tanh, this
// keeps its relative accuracy for negative x.
template <int kCount>
SOLKERN_DEVICE Run<kCount> activate(const Run<kCount>& run, Activation activation) {
  if (activation == Activation::gelu) return map([](float x) { return gelu(x); }, run);
  const float linear = activation == Activation::silu ? -kLog2E : -kLog2E * 1.5957691216F;
  const float cubic = activation == Activation::silu ? 0 : 0.044715F * linear;
  return map([&](float x) { return x * reciprocal(1 + exp2(x * fmaf(cubic * x, x, linear))); },
             run);
}

}  // namespace solkern::cuda
