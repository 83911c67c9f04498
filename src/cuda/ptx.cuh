// One small function for each PTX instruction that the kernels name themselves.
#pragma once

#include <cstdint>

#include "solkern/tensor.h"

#define SOLKERN_DEVICE __device__ __forceinline__
#define SOLKERN_UNROLL _Pragma("unroll")

namespace solkern::cuda {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool kIsHopperOrLater = true;
#else
inline constexpr bool kIsHopperOrLater = false;
#endif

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

// Keeps the compiler from carrying what is computed from this around a loop, in registers.
SOLKERN_DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

SOLKERN_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Copies 16 bytes, or without reading anything writes 16 zeros.
SOLKERN_DEVICE void copy_async(uint32_t to, const void* from, bool reads = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(reads ? 16 : 0)
               : "memory");
}

SOLKERN_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's groups of copies, but for the newest kPending.
template <int kPending>
SOLKERN_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// This and the four after it are for sm_90 and later. The barrier expects one arrival.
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

// The compiler would sometimes split these into words.
SOLKERN_DEVICE uint4 load_shared(const uint4& from) {
  uint4 r;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(shared_address(&from))
               : "memory");
  return r;
}

SOLKERN_DEVICE void store_global(void* to, uint4 words) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words.x), "r"(words.y),
               "r"(words.z), "r"(words.w)
               : "memory");
}

SOLKERN_DEVICE void store_global(void* to, uint2 words) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(words.x), "r"(words.y) : "memory");
}

SOLKERN_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Loads four squares of 8×8 elements. Lanes 8i to 8i + 7 give the addresses of square i's rows.
template <bool kTransposes>
SOLKERN_DEVICE uint4 load_squares(uint32_t row_address) {
  uint4 r;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(row_address)
                 : "memory");
  }
  return r;
}

template <bool kTransposes>
SOLKERN_DEVICE uint2 load_two_squares(uint32_t row_address) {
  uint2 r;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r.x), "=r"(r.y)
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r.x), "=r"(r.y)
                 : "r"(row_address)
                 : "memory");
  }
  return r;
}

SOLKERN_DEVICE uint32_t transpose_square(uint32_t square) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(square));
  return square;
}

// sums[16×8] += a[16×16]·b[8×16]ᵀ. The squares of `a` go down and then across.
template <DType kType>
SOLKERN_DEVICE void mma(float (&sums)[4], uint4 a, uint2 b) {
#define SOLKERN_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (kType == DType::bfloat16) {
    SOLKERN_MMA("bf16");
  } else {
    SOLKERN_MMA("f16");
  }
#undef SOLKERN_MMA
}

// sums[16×8] += a[16×8]·b[8×8]ᵀ
template <DType kType>
SOLKERN_DEVICE void mma(float (&sums)[4], uint2 a, uint32_t b) {
#define SOLKERN_MMA(type)                                          \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a.x), "r"(a.y), "r"(b))
  if constexpr (kType == DType::bfloat16) {
    SOLKERN_MMA("bf16");
  } else {
    SOLKERN_MMA("f16");
  }
#undef SOLKERN_MMA
}

// Rounds two neighbours to 16 bits each.
template <DType kType>
SOLKERN_DEVICE uint32_t pack(float first, float second) {
  uint32_t pair;
  if constexpr (kType == DType::bfloat16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

template <DType kType>
SOLKERN_DEVICE float2 unpack(uint32_t pair) {
  if constexpr (kType == DType::bfloat16) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  } else {
    float2 values;
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.x) : "h"(static_cast<uint16_t>(pair)));
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.y) : "h"(static_cast<uint16_t>(pair >> 16)));
    return values;
  }
}

// One instruction each, good to about two last places. Denormals count as zero.
SOLKERN_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SOLKERN_DEVICE float reciprocal_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace solkern::cuda
