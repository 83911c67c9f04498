#include "cuda/gemm/sm80.cuh"

namespace solkern::cuda {
namespace {

const auto kGated = register_mma_sync(gated_kernels);

}  // namespace
}  // namespace solkern::cuda
