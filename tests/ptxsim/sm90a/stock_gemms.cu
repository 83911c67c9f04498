#include "../stock_collective.cuh"

namespace ptxsim::test {
namespace {

template <class Element, bool kIsKFastest, class ElementA = Element>
bool run(const Gemm& gemm) {
  return run_collective<cutlass::arch::Sm90, Element, kIsKFastest,
                        cute::Shape<cute::_128, cute::_128, cute::_64>,
                        cutlass::epilogue::TmaWarpSpecializedCooperative,
                        cutlass::gemm::KernelTmaWarpSpecializedCooperative, ElementA>(gemm);
}

}  // namespace

bool hopper_float16_tn(const Gemm& gemm) { return run<cutlass::half_t, true>(gemm); }
bool hopper_bfloat16_nt(const Gemm& gemm) { return run<cutlass::bfloat16_t, false>(gemm); }
bool hopper_int8_tn(const Gemm& gemm) { return run<cutlass::half_t, true, int8_t>(gemm); }

}  // namespace ptxsim::test
