#include "cuda/gemm/sm90a/gemm.cuh"

namespace solkern::cuda {
namespace {

const auto kGated = register_wgmma(gated_kernels);
const auto kResidual = register_wgmma(residual_kernels);

}  // namespace
}  // namespace solkern::cuda
