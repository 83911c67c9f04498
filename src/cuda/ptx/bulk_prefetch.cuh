// Asks the copy engine to bring data into L2, from sm_90 on. Nothing waits for it.
#pragma once

#include "cuda/ptx/base.cuh"
#include "cuda/runtime/kernel.h"

namespace solkern::cuda {

// The address and the size are multiples of 16.
SOLKERN_DEVICE void prefetch_bytes(const void* from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

SOLKERN_DEVICE void prefetch_box(const TensorMap& map, int column, int second, int third) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(column), "r"(second), "r"(third));
}

}  // namespace solkern::cuda
