// Kernels that other people wrote, used unchanged. All pointers are to device memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace ptxsim::test {

// d = a·b + c, with float32 sums. a is [m, k] and b is [k, n], both 16-bit; c and d are row-major
// float32. Leading dimensions are multiples of 8.
struct Gemm {
  int m, n, k;
  const void* a;
  int lda;
  const void* b;
  int ldb;
  const float* c;
  float* d;
};

// CUTLASS's GEMMs for sm_80. In `nt`, a is column-major and b is row-major; `tn` is the reverse.
bool gemm_float16_tn(const Gemm& gemm);
bool gemm_float16_nt(const Gemm& gemm);
bool gemm_bfloat16_tn(const Gemm& gemm);
bool gemm_bfloat16_nt(const Gemm& gemm);

// Its persistent GEMMs on clusters of two, with multicast.
bool hopper_float16_tn(const Gemm& gemm);
bool hopper_bfloat16_nt(const Gemm& gemm);
// A pair of blocks makes 256 rows.
bool blackwell_float16_tn(const Gemm& gemm);
// A block makes 64 rows, in the lower and the upper lanes of tensor memory by turns.
bool blackwell_bfloat16_nt(const Gemm& gemm);

// Its GEMMs for an int8 `a`, with lda a multiple of 16. They widen it to float16, and the product
// takes it from registers on sm_90a, and from tensor memory, 64 rows at a time, on sm_100a.
bool hopper_int8_tn(const Gemm& gemm);
bool blackwell_int8_tn(const Gemm& gemm);

// CUB's device-wide algorithms. With no scratch they only set its size.
cudaError_t sum(void* scratch, size_t& scratch_size, const float* values, float* total, int count);
cudaError_t inclusive_scan(void* scratch, size_t& scratch_size, const int32_t* values,
                           int32_t* sums, int count);

}  // namespace ptxsim::test
