#include "cuda/gemm/sm80.cuh"

namespace solkern::cuda {

template Kernel<GemmParams<Gated>> gemm_sm80_kernel(DType, size_t);

}  // namespace solkern::cuda
