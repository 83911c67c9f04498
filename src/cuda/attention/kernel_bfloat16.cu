#include "cuda/attention/kernel.cuh"

namespace solkern::cuda {

template Kernel<AttentionParams> attention_kernel<DType::bfloat16>(size_t, size_t);

}  // namespace solkern::cuda
