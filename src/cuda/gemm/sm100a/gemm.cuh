// epilogue(x·weightᵀ) with TMA and tcgen05.
//
// One thread of each block fetches. One warp of the first block multiplies for the pair, reading
// both blocks' shared memory, into one of two places in their tensor memory. Meanwhile eight warps
// of each block finish the tile in the other place: each has 32 rows and half of the outputs.
//
// A tile of 512 columns has two parts, which share the slices of x and take both places. It fetches
// a quarter less for each product, but the tensor cores wait while its first part is finished.
#pragma once

#include "cuda/gemm/block_pair.cuh"
#include "cuda/ptx/tensor_memory.cuh"
// These must follow CUTLASS's basic declarations.
#include <cute/arch/copy_sm100.hpp>
#include <cute/arch/mma_sm100_umma.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/pipeline/sm100_pipeline.hpp>

namespace solkern::cuda::tcgen05 {

inline constexpr int kFetchingWarp = 0;
inline constexpr int kMultiplyingWarp = 1;
inline constexpr int kFirstFinishingWarp = 2;
inline constexpr int kFinishingWarps = 8;
inline constexpr int kThreads = (kFirstFinishingWarp + kFinishingWarps) * kWarpSize;
inline constexpr int kPlaces = 2;

SOLKERN_DEVICE uint64_t descriptor_of(const void* rows) {
  cute::UMMA::SmemDescriptor descriptor;
  descriptor.version_ = 1;
  descriptor.layout_type_ = static_cast<uint8_t>(cute::UMMA::LayoutType::SWIZZLE_128B);
  descriptor.start_address_ = shared_address(rows) / kDescriptorUnit;
  descriptor.leading_byte_offset_ = 1;
  descriptor.stride_byte_offset_ = kUnitsInRowGroup;
  return descriptor;
}

// sums = x·weightᵀ over 16 inputs, plus the sums if `adds`. The whole warp calls it.
template <DType kType, int kColumns>
SOLKERN_DEVICE void multiply_step(uint32_t sums, uint64_t x, uint64_t weight, bool adds) {
  using T = std::conditional_t<kType == DType::bfloat16, cutlass::bfloat16_t, cutlass::half_t>;
  constexpr auto kMajor = cute::UMMA::Major::K;
  cute::SM100_MMA_F16BF16_2x1SM_SS<T, T, float, 2 * kBlockRows, kColumns, kMajor, kMajor>::fma(
      x, weight, sums, adds,
      cute::UMMA::make_runtime_instr_desc<T, T, float, 2 * kBlockRows, kColumns, kMajor, kMajor>());
}

template <int kColumns>
SOLKERN_DEVICE Accumulator<kWarpSize, kColumns> load_from_tensor_memory(uint32_t address) {
  using Load =
      std::conditional_t<kColumns == 32, cute::SM100::TMEM::LOAD::SM100_TMEM_LOAD_16dp256b4x,
                         cute::SM100::TMEM::LOAD::SM100_TMEM_LOAD_16dp256b2x>;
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

template <DType kType, int kTileColumns, int kStages, class Epilogue>
class Gemm {
  static constexpr int kParts = ceil_div(kTileColumns, kMostColumnsInPart);
  static constexpr int kColumns = kTileColumns / kParts;  // Of a part, as are kOutputs.
  using Stage = SwizzledStage<kTileColumns / 2>;
  using Slices = cutlass::PipelineTmaUmmaAsync<kStages, PairShape, PairShape>;
  using Places = cutlass::PipelineUmmaAsync<kPlaces, PairShape>;
  static constexpr int kOutputs = kColumns / Epilogue::kJoined;
  using Finish = WarpEpilogue<kType, Epilogue, kWarpSize, kOutputs / 2>;

 public:
  // Tiles of one part leave room on the multiprocessor for a block that converts later weights.
  static constexpr int kRegisters = kParts == 1 ? 144 : 168;

  struct Shared {
    Stage stages[kStages];
    typename Slices::SharedStorage slice_barriers;
    typename Places::SharedStorage place_barriers;
    TileTerms<Epilogue, kWarpSize, kOutputs / 2> terms[kFinishingWarps];
    uint32_t tensor_memory;
  };

  SOLKERN_DEVICE explicit Gemm(const PairGemmParams<Epilogue>& p)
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
    fetch_own_tiles<kTileColumns>(p_, slices_, [&](const SliceToFetch& slice) {
      Stage& to = shared().stages[slice.stage];
      cute::SM100_TMA_2SM_LOAD::copy(&p_.x, slice.barrier, kUsualCaching, to.x, slice.input,
                                     slice.x_row);
      SOLKERN_UNROLL
      for (int part = 0; part < kParts; ++part) {
        cute::SM100_TMA_2SM_LOAD::copy(slice.weight, slice.barrier, kUsualCaching,
                                       to.weight[part * kColumns / 2], slice.input, 0, 0, 0,
                                       slice.weight_group + part * slice.groups_between_parts);
      }
    });
  }

  // A part goes through the first slices alone, as far as the ring reaches, while the next part's
  // place is still being finished.
  SOLKERN_DEVICE void multiply() {
    typename Slices::PipelineState reading;
    auto writing = cutlass::make_producer_start_state<Places>();
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      const int slices_alone = kParts == 1 ? place.slices : min(place.slices, kStages);
      const auto first_slice = reading;
      auto acquiring = writing;
      uint32_t sums[kParts];
      SOLKERN_UNROLL
      for (int part = 0; part < kParts; ++part, ++acquiring) {
        sums[part] = shared().tensor_memory + acquiring.index() * kColumns;
        places_.producer_acquire(acquiring);
        order_tensor_memory_after_waiting();
        reading = first_slice;
#pragma unroll 1
        for (int slice = 0; slice < slices_alone; ++slice, ++reading) {
          multiply_slice(sums[part], part, reading, slice > 0);
        }
      }
#pragma unroll 1
      for (int slice = slices_alone; slice < place.slices; ++slice, ++reading) {
        SOLKERN_UNROLL
        for (int part = 0; part < kParts; ++part) multiply_slice(sums[part], part, reading, true);
      }
      SOLKERN_UNROLL
      for (int part = 0; part < kParts; ++part, ++writing) places_.producer_commit(writing);
    });
  }

  SOLKERN_DEVICE void finish() {
    typename Places::PipelineState reading;
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
#pragma unroll 1
      for (int part = 0; part < kParts; ++part, ++reading) {
        finish_part(place, (kParts * place.column_tile + part) * kOutputs, reading);
      }
    });
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  SOLKERN_DEVICE void multiply_slice(uint32_t sums, int part, typename Slices::PipelineState stage,
                                     bool adds) {
    const uint64_t x = descriptor_of(shared().stages[0].x);
    const uint64_t weight = descriptor_of(shared().stages[0].weight[part * kColumns / 2]);
    if (part == 0) slices_.consumer_wait(stage);
    SOLKERN_UNROLL
    for (int step = 0; step < kSlice / kFragment; ++step) {
      const uint32_t offset = descriptor_offset<Stage>(stage.index(), step);
      multiply_step<kType, kColumns>(sums, advanced(x, offset), advanced(weight, offset),
                                     adds || step > 0);
    }
    if (part == kParts - 1) slices_.consumer_release(stage);
  }

  SOLKERN_DEVICE void finish_part(const TilePlace& place, int first_output,
                                  typename Places::PipelineState reading) {
    const int warp = warp_index() - kFirstFinishingWarp;
    const int row = warp_index() % 4 * kWarpSize;  // The only rows that this warp can reach.
    const int output = warp / 4 * (kOutputs / 2);
    const Corner corner = {place, first_row_of_block(place) + row, first_output + output};
    __syncwarp();
    shared().terms[warp].template prepare<kWarpSize>(p_.gemm, corner, lane_index());
    __syncwarp();
    const Finish finish(p_.gemm, corner, shared().terms[warp], 0, 0);
    places_.consumer_wait(reading);
    order_tensor_memory_after_waiting();
    const uint32_t sums =
        shared().tensor_memory + tensor_memory_offset(row, reading.index() * kColumns + output);
    finish([&](int joined, int first) {
      __syncwarp();
      return load_from_tensor_memory<Finish::kGroup>(sums + joined * kOutputs + first);
    });
    order_tensor_memory_before_signalling();
    places_.consumer_release(reading);
  }

  static SOLKERN_DEVICE typename Slices::Params slices_params() {
    using Role = typename Slices::ThreadCategory;
    typename Slices::Params params;
    params.transaction_bytes = 2 * sizeof(Stage);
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

template <class Block, class Epilogue>
__global__ void __maxnreg__(Block::kRegisters)
    gemm_sm100(const __grid_constant__ PairGemmParams<Epilogue> p) {
  if (thread_index() == 0) prefetch_maps(p);
  Block block(p);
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

template <int kColumns, int kStages, class Epilogue>
struct PairKernel {
  static constexpr GemmTile kTile = {.rows = 2 * kBlockRows,
                                     .columns = kColumns,
                                     .blocks = 2,
                                     .sums_in_cycle = 64,
                                     .waits_to_finish = kColumns > kMostColumnsInPart};

  static bool serves(const DeviceInfo& device, const GemmCall<Epilogue>& call) {
    // Converted float32 tensors keep to the tiles that exported solutions have.
    return device.architecture == "sm_100" && can_be_mapped(call) &&
           (kColumns <= kMostColumnsInPart || call.x.scales == nullptr);
  }

  static void launch(const LaunchPlan& plan, const GemmCall<Epilogue>& call,
                     const GemmTiling& tiling) {
    if (!plan.launches()) return;
    const auto kernel = for_16_bit_type(call.dtype, []<DType kType>() {
      using Block = Gemm<kType, kColumns, kStages, Epilogue>;
      static_assert(sizeof(typename Block::Shared) <= kMostSharedBytes);
      return Kernel<PairGemmParams<Epilogue>>{gemm_sm100<Block, Epilogue>, kThreads,
                                              sizeof(typename Block::Shared), kTile.blocks};
    });
    plan.launch(kernel, blocks_of_pairs(plan.device(), tiling), pair_params(call, tiling));
  }
};

}  // namespace solkern::cuda::tcgen05

namespace solkern::cuda {

template <class Epilogue>
auto register_tcgen05(GemmKernels<Epilogue>& set) {
  return std::array{register_gemm<tcgen05::PairKernel<128, 8, Epilogue>>(set, "tcgen128"),
                    register_gemm<tcgen05::PairKernel<256, 6, Epilogue>>(set, "tcgen256")};
}

}  // namespace solkern::cuda
