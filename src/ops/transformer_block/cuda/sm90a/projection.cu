#include "cuda/gemm/sm90a/gemm.cuh"

namespace solkern::cuda {
namespace {

const auto kProjection = register_wgmma(projection_kernels);

}  // namespace
}  // namespace solkern::cuda
