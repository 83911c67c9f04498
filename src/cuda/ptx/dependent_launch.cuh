// Programmatic dependent launch. Before sm_90 these do nothing.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE void wait_for_earlier_launch() {
  if constexpr (kIsHopperOrLater) asm volatile("griddepcontrol.wait;" ::: "memory");
}

SOLKERN_DEVICE void let_next_launch_start() {
  if constexpr (kIsHopperOrLater) asm volatile("griddepcontrol.launch_dependents;");
}

// Kernels start with this. Their blocks may have been placed while the launch before still ran.
SOLKERN_DEVICE void follow_earlier_launch() {
  wait_for_earlier_launch();
  let_next_launch_start();
}

}  // namespace solkern::cuda
