#include "cuda/attention/kernel.cuh"

namespace solkern::cuda {

template Kernel<AttentionParams> attention_kernel<DType::float16>(size_t, size_t);

}  // namespace solkern::cuda
