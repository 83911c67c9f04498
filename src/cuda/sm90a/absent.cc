// Linked in place of gemm.cu when the build is not for this architecture.
#include "cuda/gemm.h"

namespace solkern::cuda {

template <class Ending>
PairGemmKernel<Ending> gemm_sm90_kernel(DType, size_t) {
  return {};
}

SOLKERN_FOR_EVERY_ENDING(gemm_sm90_kernel);

}  // namespace solkern::cuda
