#pragma once

#include "cpu/linear.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// hidden = activation(gate(input)) ∘ up(input), ready to be the next layer's input. The gate and up
// products themselves are never stored.
void gate_and_up(const LinearEngine& engine, const Activations& input, const Linear& gate,
                 const Linear& up, Activation activation, Activations& hidden);

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
