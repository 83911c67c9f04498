#include "../stock_collective.cuh"

namespace ptxsim::test {
namespace {

template <class Element, bool kIsKFastest>
bool run(const Gemm& gemm) {
  return run_collective<
      cutlass::arch::Sm100, Element, kIsKFastest, cute::Shape<cute::_256, cute::_128, cute::_64>,
      cutlass::epilogue::TmaWarpSpecialized2Sm, cutlass::gemm::KernelTmaWarpSpecialized2SmSm100>(
      gemm);
}

}  // namespace

bool blackwell_float16_tn(const Gemm& gemm) { return run<cutlass::half_t, true>(gemm); }
bool blackwell_bfloat16_nt(const Gemm& gemm) { return run<cutlass::bfloat16_t, false>(gemm); }

}  // namespace ptxsim::test
