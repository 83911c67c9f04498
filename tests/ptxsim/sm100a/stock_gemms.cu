#include "../stock_collective.cuh"

namespace ptxsim::test {

using cutlass::arch::Sm100;
using SmallTile = cute::Shape<cute::_64, cute::_128, cute::_64>;

bool blackwell_float16_tn(const Gemm& gemm) {
  return run_collective<
      Sm100, cutlass::half_t, true, cute::Shape<cute::_256, cute::_128, cute::_64>,
      cutlass::epilogue::TmaWarpSpecialized2Sm, cutlass::gemm::KernelTmaWarpSpecialized2SmSm100>(
      gemm);
}

bool blackwell_bfloat16_nt(const Gemm& gemm) {
  return run_collective<Sm100, cutlass::bfloat16_t, false, SmallTile,
                        cutlass::epilogue::TmaWarpSpecialized1Sm,
                        cutlass::gemm::KernelTmaWarpSpecialized1SmSm100>(gemm);
}

bool blackwell_int8_tn(const Gemm& gemm) {
  return run_collective<Sm100, cutlass::half_t, true, SmallTile,
                        cutlass::epilogue::TmaWarpSpecialized1Sm,
                        cutlass::gemm::KernelTmaWarpSpecialized1SmMixedInputSm100, int8_t>(gemm);
}

}  // namespace ptxsim::test
