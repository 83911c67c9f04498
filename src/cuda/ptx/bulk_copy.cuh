// Bulk copies and the mbarriers that they complete, for sm_90 and later.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// The barrier expects one arrival.
SOLKERN_DEVICE void set_up_barrier(uint32_t barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The barrier's phase ends when the bytes have come.
SOLKERN_DEVICE void copy_bulk(uint32_t to, const void* from, uint32_t bytes, uint32_t barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

SOLKERN_DEVICE void wait_for_barrier(uint32_t barrier, uint32_t parity) {
  for (uint32_t has_ended = 0; has_ended == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, "
        "p; }"
        : "=r"(has_ended)
        : "r"(barrier), "r"(parity)
        : "memory");
  }
}

}  // namespace solkern::cuda
