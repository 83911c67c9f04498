#include "cuda/gemm/sm100a/gemm.cuh"

namespace solkern::cuda {
namespace {

template <class Epilogue>
using WideKernel = tcgen05::PairKernel<512, 4, Epilogue>;

const auto kGated = register_gemm<WideKernel<Gated>>(gated_kernels, "tcgen512");
const auto kResidual = register_gemm<WideKernel<Residual>>(residual_kernels, "tcgen512");

}  // namespace
}  // namespace solkern::cuda
