// Thread block clusters, for sm_90 and later.
#pragma once

#include "cuda/ptx/base.cuh"

namespace solkern::cuda {

SOLKERN_DEVICE void synchronise_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// From the same place in another block of the cluster.
SOLKERN_DEVICE uint4 load_shared(const uint4& from, unsigned rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(&from)), "r"(rank));
  uint4 r;
  asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(address)
               : "memory");
  return r;
}

}  // namespace solkern::cuda
