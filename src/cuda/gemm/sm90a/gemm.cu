// epilogue(x·weightᵀ) with TMA and wgmma.
//
// One thread fetches, and sends its half of the weight to both blocks of the pair. Two warpgroups
// multiply 64 rows each, with the sums in their registers, and finish them while the next tile's
// first slices arrive.
#include "cuda/gemm/block_pair.cuh"
#include "cuda/ptx/dependent_launch.cuh"
// This one must follow CUTLASS's declarations.
#include <cutlass/arch/reg_reconfig.h>
#include <cutlass/gemm/collective/sm90_mma_tma_gmma_ss_warpspecialized.hpp>

namespace solkern::cuda {
namespace {

constexpr int kWarpgroup = 4 * kWarpSize;
constexpr int kMultiplyingThreads = 2 * kWarpgroup;
constexpr int kThreads = kWarpgroup + kMultiplyingThreads;

// This leaves room on the multiprocessor for a block that converts later weights.
constexpr int kRegisters = 160;
constexpr int kRegistersToFetch = 32;
constexpr int kRegistersToMultiply = (3 * kRegisters - kRegistersToFetch) / 2;

template <DType kType, size_t kTileIndex>
struct Wgmma {
  static constexpr int kColumns = kGemmTiles[kTileIndex].columns;
  static constexpr int kStages = kGemmTiles[kTileIndex].stages;
  using Element = CutlassType<kType>;
  using Tile = cute::Shape<cute::Int<kBlockRows>, cute::Int<kColumns>, cute::Int<kSlice>>;
  using Mma = decltype(cute::make_tiled_mma(
      cute::GMMA::ss_op_selector<Element, Element, float, Tile>(), cute::Layout<PairShape>()));
  using Loop =
      CutlassMainLoop<cutlass::gemm::MainloopSm90TmaGmmaWarpSpecialized<
                          kStages, PairShape, cutlass::gemm::KernelTmaWarpSpecializedCooperative>,
                      Tile, Element, Mma, cute::SM90_TMA_LOAD,
                      cute::GMMA::Layout_K_SW128_Atom<Element>>;
};

template <DType kType, size_t kTileIndex, class Epilogue>
class HopperGemm {
  using Types = Wgmma<kType, kTileIndex>;
  using Loop = typename Types::Loop;
  using Pipeline = typename Loop::MainloopPipeline;
  static constexpr int kColumns = Types::kColumns;
  static constexpr int kOutputs = kColumns / Epilogue::kJoined;
  using Finish = WarpEpilogue<kType, Epilogue, kFragment, kOutputs>;

 public:
  struct Shared {
    typename Loop::TensorStorage stages;
    typename Loop::PipelineStorage barriers;
    typename Finish::Shared finish[kMultiplyingThreads / kWarpSize];
  };

  SOLKERN_DEVICE explicit HopperGemm(const PairGemmParams<Epilogue>& p)
      : p_(p), pipeline_(shared().barriers, pipeline_params(), PairShape()) {}

  static SOLKERN_DEVICE bool fetches() { return thread_index() < kWarpgroup; }

  SOLKERN_DEVICE void fetch() {
    fetch_own_tiles<kColumns>(p_, pipeline_, [&](const SliceToFetch& slice) {
      constexpr uint16_t kBothBlocks = 0b11;
      auto* x = shared().stages.smem_A.data() + slice.stage * kBlockRows * kSlice;
      auto* weight = shared().stages.smem_B.data() +
                     (2 * slice.stage + rank_in_pair()) * (kColumns / 2 * kSlice);
      cute::SM90_TMA_LOAD::copy(&p_.x, slice.barrier, kUsualCaching, x, slice.input, slice.x_row);
      cute::SM90_TMA_LOAD_MULTICAST::copy(slice.weight, slice.barrier, kBothBlocks, kUsualCaching,
                                          weight, slice.input, 0, 0, 0, slice.weight_group);
    });
  }

  SOLKERN_DEVICE void multiply_and_finish() {
    const int warp = warp_index() - kWarpgroup / kWarpSize;
    typename Loop::PipelineState reading;
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      const Finish finish(p_.gemm, place, first_row_of_block(place) + warp * kFragment,
                          place.column_tile * kOutputs, shared().finish[warp]);
      auto sums = cute::partition_fragment_C(typename Types::Mma(),
                                             cute::take<0, 2>(typename Types::Tile()));
      Loop loop;
      loop.mma(pipeline_, reading, sums, place.slices, thread_index() - kWarpgroup, shared().stages,
               {});
      loop.mma_tail(pipeline_, reading, place.slices);
      reading.advance(place.slices);
      finish([&](int joined, int first) {
        typename Finish::Group group;
        group.for_each([&](float& sum, Place at) {
          sum = sums(((joined * kOutputs + first) / 8 + at.across) * 4 + at.slot * 2 + at.in_pair);
        });
        return group;
      });
    });
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  static SOLKERN_DEVICE typename Pipeline::Params pipeline_params() {
    using Role = typename Pipeline::ThreadCategory;
    return {.transaction_bytes = Loop::TmaTransactionBytes,
            .role = fetches() ? Role::Producer : Role::Consumer,
            .is_leader = thread_index() == 0,
            .num_consumers = kMultiplyingThreads};
  }

  const PairGemmParams<Epilogue>& p_;
  Pipeline pipeline_;
};

template <DType kType, size_t kTile, class Epilogue>
__global__ void __maxnreg__(kRegisters)
    gemm_sm90(const __grid_constant__ PairGemmParams<Epilogue> p) {
  if (thread_index() == 0) prefetch_maps(p);
  HopperGemm<kType, kTile, Epilogue> block(p);
  cute::cluster_sync();
  follow_earlier_launch();
  if (block.fetches()) {
    cutlass::arch::warpgroup_reg_dealloc<kRegistersToFetch>();
    if (thread_index() == 0) block.fetch();
  } else {
    cutlass::arch::warpgroup_reg_alloc<kRegistersToMultiply>();
    block.multiply_and_finish();
  }
}

}  // namespace

template <class Epilogue>
PairGemmKernel<Epilogue> gemm_sm90_kernel(DType dtype, size_t tile) {
  return for_type_and_tile<MainLoop::wgmma>(dtype, tile, []<DType kType, size_t kTile>() {
    return PairGemmKernel<Epilogue>{gemm_sm90<kType, kTile, Epilogue>, kThreads,
                                    sizeof(typename HopperGemm<kType, kTile, Epilogue>::Shared), 2};
  });
}

SOLKERN_FOR_EVERY_EPILOGUE(gemm_sm90_kernel);

}  // namespace solkern::cuda
