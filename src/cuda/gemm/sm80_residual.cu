#include "cuda/gemm/sm80.cuh"

namespace solkern::cuda {
namespace {

const auto kResidual = register_mma_sync(residual_kernels);

}  // namespace
}  // namespace solkern::cuda
