#include <cutlass/gemm/device/gemm.h>

#include "stock_kernels.h"

namespace ptxsim::test {
namespace {

using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <class Element, class LayoutA, class LayoutB>
bool run(const Gemm& gemm) {
  using Kernel = cutlass::gemm::device::Gemm<
      Element, LayoutA, Element, LayoutB, float, RowMajor, float, cutlass::arch::OpClassTensorOp,
      cutlass::arch::Sm80, GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, GemmShape<16, 8, 16>>;
  const typename Kernel::Arguments arguments({gemm.m, gemm.n, gemm.k},
                                             {static_cast<const Element*>(gemm.a), gemm.lda},
                                             {static_cast<const Element*>(gemm.b), gemm.ldb},
                                             {gemm.c, gemm.n}, {gemm.d, gemm.n}, {1.0F, 1.0F});
  return Kernel::can_implement(arguments) == cutlass::Status::kSuccess &&
         Kernel()(arguments) == cutlass::Status::kSuccess;
}

}  // namespace

bool gemm_float16_tn(const Gemm& gemm) { return run<cutlass::half_t, RowMajor, ColumnMajor>(gemm); }
bool gemm_float16_nt(const Gemm& gemm) { return run<cutlass::half_t, ColumnMajor, RowMajor>(gemm); }
bool gemm_bfloat16_tn(const Gemm& gemm) {
  return run<cutlass::bfloat16_t, RowMajor, ColumnMajor>(gemm);
}
bool gemm_bfloat16_nt(const Gemm& gemm) {
  return run<cutlass::bfloat16_t, ColumnMajor, RowMajor>(gemm);
}

}  // namespace ptxsim::test
