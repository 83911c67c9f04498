// Bulk copies between the blocks of a cluster, for sm_90 and later.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

// From this block's shared memory to the same address in the block of that rank. The barrier, also
// in that block, gets the bytes.
SOLKERN_DEVICE void copy_to_block(unsigned rank, uint32_t address, uint32_t bytes,
                                  uint32_t barrier) {
  asm volatile(
      "{ .reg .b32 to, signal;"
      "  mapa.shared::cluster.u32 to, %0, %3;"
      "  mapa.shared::cluster.u32 signal, %2, %3;"
      "  cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
      " [to], [%0], %1, [signal]; }" ::"r"(address),
      "r"(bytes), "r"(barrier), "r"(rank)
      : "memory");
}

}  // namespace solkern::cuda
