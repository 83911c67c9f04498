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

// Every kernel starts with this. Its blocks may have been placed while the launch before it still
// ran, so they wait for that one's results, and then let the next launch's blocks be placed.
SOLKERN_DEVICE void follow_earlier_launch() {
  if constexpr (kIsHopperOrLater) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
  }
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
