// CUTLASS's GEMM as its builders choose it, with TMA for the operands, c and d.
#pragma once

#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "stock_kernels.h"

namespace ptxsim::test {

template <class Stride>
Stride stride_of(int leading) {
  Stride stride{};
  cute::get<cute::is_static_v<decltype(cute::get<0>(Stride{}))> ? 1 : 0>(stride) = leading;
  return stride;
}

// An `a` of another type than Element is widened in registers.
template <class Architecture, class Element, bool kIsKFastest, class Tile, class EpilogueSchedule,
          class Schedule, class ElementA = Element>
bool run_collective(const Gemm& gemm) {
  using namespace cutlass;
  using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
  using OperandA =
      std::conditional_t<std::is_same_v<ElementA, Element>, Element, cute::tuple<ElementA>>;
  using LayoutA = std::conditional_t<kIsKFastest, layout::RowMajor, layout::ColumnMajor>;
  using LayoutB = std::conditional_t<kIsKFastest, layout::ColumnMajor, layout::RowMajor>;
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      Architecture, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto,
      float, float, float, layout::RowMajor, 4, float, layout::RowMajor, 4,
      EpilogueSchedule>::CollectiveOp;
  using Stages =
      cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>;
  using MainLoop = typename cutlass::gemm::collective::CollectiveBuilder<
      Architecture, arch::OpClassTensorOp, OperandA, LayoutA, 16 / sizeof(ElementA), Element,
      LayoutB, 8, float, Tile, Cluster, Stages, Schedule>::CollectiveOp;
  using Kernel =
      cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, MainLoop, Epilogue>;
  using Adapter = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

  const typename Adapter::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {gemm.m, gemm.n, gemm.k, 1},
      {static_cast<const ElementA*>(gemm.a), stride_of<typename Kernel::StrideA>(gemm.lda),
       static_cast<const Element*>(gemm.b), stride_of<typename Kernel::StrideB>(gemm.ldb)},
      {{1.0F, 1.0F},
       gemm.c,
       stride_of<typename Kernel::StrideC>(gemm.n),
       gemm.d,
       stride_of<typename Kernel::StrideD>(gemm.n)}};
  return Adapter::can_implement(arguments) == Status::kSuccess &&
         Adapter().run(arguments) == Status::kSuccess;
}

}  // namespace ptxsim::test
