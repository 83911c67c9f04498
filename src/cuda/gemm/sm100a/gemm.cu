// epilogue(x·weightᵀ) with TMA and tcgen05.
//
// One thread of each block fetches. One warp of the first block multiplies for the pair, reading
// both blocks' shared memory, into one of two places in their tensor memory. Meanwhile eight warps
// of each block finish the tile in the other place: each has 32 rows and half of the outputs.
#include "cuda/gemm/block_pair.cuh"
#include "cuda/ptx/dependent_launch.cuh"
// These must follow CUTLASS's declarations.
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/gemm/collective/sm100_mma_warpspecialized.hpp>

namespace solkern::cuda {
namespace {

constexpr int kFetchingWarp = 0;
constexpr int kMultiplyingWarp = 1;
constexpr int kFirstFinishingWarp = 2;
constexpr int kFinishingWarps = 8;
constexpr int kThreads = (kFirstFinishingWarp + kFinishingWarps) * kWarpSize;
constexpr int kPlaces = 2;

// This leaves room on the multiprocessor for a block that converts later weights.
constexpr int kRegisters = 144;

template <DType kType, size_t kTileIndex>
struct Tcgen05 {
  static constexpr int kColumns = kGemmTiles[kTileIndex].columns;
  static constexpr int kStages = kGemmTiles[kTileIndex].stages;
  using Element = CutlassType<kType>;
  using Tile = cute::Shape<cute::Int<2 * kBlockRows>, cute::Int<kColumns>, cute::Int<kSlice>>;
  using Mma = decltype(cute::make_tiled_mma(
      cute::SM100_MMA_F16BF16_2x1SM_SS<Element, Element, float, 2 * kBlockRows, kColumns,
                                       cute::UMMA::Major::K, cute::UMMA::Major::K>()));
  using Loop = CutlassMainLoop<
      cutlass::gemm::MainloopSm100TmaUmmaWarpSpecialized<kStages, 1, kPlaces, PairShape>, Tile,
      Element, Mma, cute::SM100_TMA_2SM_LOAD, cute::UMMA::Layout_K_SW128_Atom<Element>>;
};

// An address in tensor memory has its row above its column.
constexpr uint32_t tensor_memory_offset(int row, int column) { return row << 16 | column; }

SOLKERN_DEVICE void order_tensor_memory_before_signalling() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

SOLKERN_DEVICE void order_tensor_memory_after_waiting() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

template <int kColumns>
SOLKERN_DEVICE Accumulator<kWarpSize, kColumns> load_from_tensor_memory(uint32_t address) {
  using Load = std::conditional_t<kColumns == 32, cute::SM100_TMEM_LOAD_16dp256b4x,
                                  cute::SM100_TMEM_LOAD_16dp256b2x>;
  Accumulator<kWarpSize, kColumns> sums;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    SOLKERN_UNROLL
    for (int down = 0; down < sums.kDown; ++down) {
      Load::copy(address + tensor_memory_offset(down * kFragment, 0),
                 reinterpret_cast<uint32_t&>(sums.values[down][kIndex / 4][kIndex % 4])...);
    }
  }
  (std::make_index_sequence<kColumns / 2>());
  cutlass::arch::fence_view_async_tmem_load();
  return sums;
}

template <DType kType, size_t kTileIndex, class Epilogue>
class BlackwellGemm {
  using Types = Tcgen05<kType, kTileIndex>;
  using Loop = typename Types::Loop;
  using Slices = typename Loop::MainloopPipeline;
  using Places = cutlass::PipelineUmmaAsync<kPlaces, PairShape>;
  static constexpr int kColumns = Types::kColumns;
  static constexpr int kOutputs = kColumns / Epilogue::kJoined;
  using Finish = WarpEpilogue<kType, Epilogue, kWarpSize, kOutputs / 2>;

 public:
  struct Shared {
    typename Loop::TensorStorage stages;
    typename Slices::SharedStorage slice_barriers;
    typename Places::SharedStorage place_barriers;
    typename Finish::Shared finish[kFinishingWarps];
    uint32_t tensor_memory;
  };

  SOLKERN_DEVICE explicit BlackwellGemm(const PairGemmParams<Epilogue>& p)
      : p_(p),
        slices_(shared().slice_barriers, slices_params(), PairShape()),
        places_(shared().place_barriers, places_params(), PairShape()) {}

  // One warp of each block does each of these.
  SOLKERN_DEVICE void take_tensor_memory() {
    allocator_.allocate(kPlaces * kColumns, &shared().tensor_memory);
    allocator_.release_allocation_lock();
  }
  SOLKERN_DEVICE void free_tensor_memory() {
    allocator_.free(shared().tensor_memory, kPlaces * kColumns);
  }

  SOLKERN_DEVICE void fetch() {
    fetch_own_tiles<kColumns>(p_, slices_, [&](const SliceToFetch& slice) {
      auto* x = shared().stages.smem_A.begin() + slice.stage * kBlockRows * kSlice;
      auto* weight = shared().stages.smem_B.begin() + slice.stage * (kColumns / 2 * kSlice);
      cute::SM100_TMA_2SM_LOAD::copy(&p_.x, slice.barrier, kUsualCaching, x, slice.input,
                                     slice.x_row);
      cute::SM100_TMA_2SM_LOAD::copy(slice.weight, slice.barrier, kUsualCaching, weight,
                                     slice.input, 0, 0, 0, slice.weight_group);
    });
  }

  SOLKERN_DEVICE void multiply() {
    Loop loop({}, PairShape(), 0);
    auto sums = Types::Mma::make_fragment_C(Loop::partition_accumulator_shape());
    const auto operands = loop.mma_init(sums, shared().stages);
    typename Slices::PipelineState reading;
    auto writing = cutlass::make_producer_start_state<Places>();
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      sums.data() = shared().tensor_memory + writing.index() * kColumns;
      reading = loop.mma(cute::make_tuple(slices_, places_), cute::make_tuple(reading, writing),
                         cute::make_tuple(sums), operands, 0, place.slices);
      places_.producer_commit(writing);
      ++writing;
    });
  }

  SOLKERN_DEVICE void finish() {
    const int warp = warp_index() - kFirstFinishingWarp;
    const int row = warp_index() % 4 * kWarpSize;  // The only rows that this warp can reach.
    const int output = warp / 4 * (kOutputs / 2);
    typename Places::PipelineState reading;
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      const Finish finish(p_.gemm, place, first_row_of_block(place) + row,
                          place.column_tile * kOutputs + output, shared().finish[warp]);
      places_.consumer_wait(reading);
      order_tensor_memory_after_waiting();
      const uint32_t corner =
          shared().tensor_memory + tensor_memory_offset(row, reading.index() * kColumns + output);
      finish([&](int joined, int first) {
        __syncwarp();
        return load_from_tensor_memory<Finish::kGroup>(corner + joined * kOutputs + first);
      });
      order_tensor_memory_before_signalling();
      places_.consumer_release(reading);
      ++reading;
    });
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  static SOLKERN_DEVICE typename Slices::Params slices_params() {
    using Role = typename Slices::ThreadCategory;
    typename Slices::Params params;
    params.transaction_bytes = Loop::TmaTransactionBytes;
    params.role = warp_index() == kFetchingWarp ? Role::Producer : Role::Consumer;
    params.is_leader = thread_index() == 0 && rank_in_pair() == 0;
    return params;
  }

  static SOLKERN_DEVICE typename Places::Params places_params() {
    using Role = typename Places::ThreadCategory;
    typename Places::Params params;
    params.role = warp_index() == kMultiplyingWarp ? Role::Producer : Role::Consumer;
    params.producer_arv_count = 1;
    params.consumer_arv_count = 2 * kFinishingWarps * kWarpSize;
    params.initializing_warp = kFirstFinishingWarp;
    return params;
  }

  const PairGemmParams<Epilogue>& p_;
  Slices slices_;
  Places places_;
  cute::TMEM::Allocator2Sm allocator_;
};

SOLKERN_DEVICE void synchronise_pair() {
  __syncwarp();
  order_tensor_memory_before_signalling();
  cute::cluster_sync();
  order_tensor_memory_after_waiting();
}

template <DType kType, size_t kTile, class Epilogue>
__global__ void __maxnreg__(kRegisters)
    gemm_sm100(const __grid_constant__ PairGemmParams<Epilogue> p) {
  if (thread_index() == 0) prefetch_maps(p);
  BlackwellGemm<kType, kTile, Epilogue> block(p);
  const int warp = cutlass::canonical_warp_idx_sync();
  cute::cluster_sync();  // Allocating for the pair needs both blocks to have started.
  if (warp == kMultiplyingWarp) block.take_tensor_memory();
  synchronise_pair();
  follow_earlier_launch();
  if (warp == kFetchingWarp) {
    if (lane_index() == 0) block.fetch();
  } else if (warp == kMultiplyingWarp) {
    if (rank_in_pair() == 0) block.multiply();
  } else {
    block.finish();
  }
  synchronise_pair();
  if (warp == kMultiplyingWarp) block.free_tensor_memory();
}

}  // namespace

template <class Epilogue>
PairGemmKernel<Epilogue> gemm_sm100_kernel(DType dtype, size_t tile) {
  return for_type_and_tile<MainLoop::tcgen05>(dtype, tile, []<DType kType, size_t kTile>() {
    return PairGemmKernel<Epilogue>{gemm_sm100<kType, kTile, Epilogue>, kThreads,
                                    sizeof(typename BlackwellGemm<kType, kTile, Epilogue>::Shared),
                                    2};
  });
}

SOLKERN_FOR_EVERY_EPILOGUE(gemm_sm100_kernel);

}  // namespace solkern::cuda
