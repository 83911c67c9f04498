#pragma once

#include "problems/adapters/adapter.h"
#include "solkern/gated_mlp.h"

namespace solkern::eval {

inline GatedMlpArgs gated_mlp_arguments(const Views& tensors) {
  const Tensor gate_up = tensors.at("gate_up_weight");
  const int64_t hidden = gate_up.shape()[0] / 2;
  return {.x = tensors.at("hidden_states"),
          .gate = {gate_up.sliced(0, 0, hidden)},
          .up = {gate_up.sliced(0, hidden, 2 * hidden)},
          .down = {tensors.at("down_weight")},
          .precision = Precision::high,
          .output = tensors.at("output")};
}

}  // namespace solkern::eval
