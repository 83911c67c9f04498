#include "cuda/gemm/sm100a/gemm.cuh"

namespace solkern::cuda {
namespace {

const auto kProjection = register_tcgen05(projection_kernels);

}  // namespace
}  // namespace solkern::cuda
