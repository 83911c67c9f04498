#include "cuda/gemm/sm80.cuh"

namespace solkern::cuda {
namespace {

const auto kProjection = register_mma_sync(projection_kernels);

}  // namespace
}  // namespace solkern::cuda
