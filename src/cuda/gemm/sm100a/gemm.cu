#include "cuda/gemm/sm100a/gemm.cuh"

namespace solkern::cuda {
namespace {

const auto kGated = register_tcgen05(gated_kernels);
const auto kResidual = register_tcgen05(residual_kernels);

}  // namespace
}  // namespace solkern::cuda
