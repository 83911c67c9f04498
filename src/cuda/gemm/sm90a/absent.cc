// Linked in place of gemm.cu when the build is not for this architecture.
#include "cuda/gemm/gemm.h"

namespace solkern::cuda {

template <class Epilogue>
PairGemmKernel<Epilogue> gemm_sm90_kernel(DType, size_t) {
  return {};
}

SOLKERN_FOR_EVERY_EPILOGUE(gemm_sm90_kernel);

}  // namespace solkern::cuda
