// epilogue(x·weightᵀ) with TMA and wgmma.
//
// One thread fetches, and sends its half of the weight to both blocks of the pair. The other three
// warps of its warpgroup prepare each tile's scales and biases. Two warpgroups multiply 64 rows
// each, with the sums in their registers. The second stays a few slices behind the first, so that
// each has the tensor cores while the other finishes its rows.
#pragma once

#include "cuda/gemm/block_pair.cuh"
#include "cuda/ptx/named_barrier.cuh"
// These must follow CUTLASS's basic declarations.
#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/mma_sm90_desc.hpp>
#include <cute/arch/mma_sm90_gmma.hpp>

namespace solkern::cuda::wgmma {

inline constexpr int kWarpgroup = 4 * kWarpSize;
inline constexpr int kWarpgroupRows = kBlockRows / 2;
inline constexpr int kPreparingThreads = kWarpgroup - kWarpSize;
inline constexpr int kMultiplyingThreads = 2 * kWarpgroup;
inline constexpr int kThreads = kWarpgroup + kMultiplyingThreads;
inline constexpr int kPreparedTiles = 2;

// This leaves room on the multiprocessor for a block that converts later weights.
inline constexpr int kRegisters = 160;
inline constexpr int kRegistersToFetch = 48;
inline constexpr int kRegistersToMultiply = (3 * kRegisters - kRegistersToFetch) / 2;

template <class Epilogue>
struct Params {
  PairGemmParams<Epilogue> pair;
  int lead;  // The slices of a tile that the first warpgroup starts before the second may.
};

SOLKERN_DEVICE uint64_t descriptor_of(const void* rows) {
  cute::GmmaDescriptor descriptor;
  descriptor.bitfield.layout_type_ = static_cast<uint8_t>(cute::SM90::GMMA::LayoutType::B128);
  descriptor.bitfield.start_address_ = shared_address(rows) / kDescriptorUnit;
  descriptor.bitfield.leading_byte_offset_ = 1;
  descriptor.bitfield.stride_byte_offset_ = kUnitsInRowGroup;
  return descriptor;
}

// sums = x·weightᵀ over 16 inputs, plus the sums if `adds`.
template <DType kType, size_t kCount>
SOLKERN_DEVICE void multiply_step(float (&sums)[kCount], uint64_t x, uint64_t weight, bool adds) {
  using namespace cute::SM90::GMMA;
  constexpr Major kK = Major::K;
  static_assert(kCount == 64 || kCount == 128);
  using Instruction =
      std::conditional_t<kType == DType::bfloat16,
                         std::conditional_t<kCount == 64, MMA_64x128x16_F32BF16BF16_SS<kK, kK>,
                                            MMA_64x256x16_F32BF16BF16_SS<kK, kK>>,
                         std::conditional_t<kCount == 64, MMA_64x128x16_F32F16F16_SS<kK, kK>,
                                            MMA_64x256x16_F32F16F16_SS<kK, kK>>>;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    Instruction::fma(x, weight, sums[kIndex]..., adds ? ScaleOut::One : ScaleOut::Zero);
  }
  (std::make_index_sequence<kCount>());
}

// Keeps the compiler from moving a use of the sums across this point.
template <size_t kCount>
SOLKERN_DEVICE void pin(float (&sums)[kCount]) {
  SOLKERN_UNROLL
  for (float& sum : sums) cute::warpgroup_fence_operand(sum);
}

template <DType kType, int kColumns, int kStages, class Epilogue>
class Gemm {
  using Stage = SwizzledStage<kColumns>;
  using Slices = cutlass::PipelineTmaAsync<kStages>;
  using Prepared = cutlass::PipelineAsync<kPreparedTiles>;
  static constexpr int kOutputs = kColumns / Epilogue::kJoined;
  using Finish = WarpEpilogue<kType, Epilogue, kFragment, kOutputs>;

 public:
  struct Shared {
    Stage stages[kStages];
    TileTerms<Epilogue, kBlockRows, kOutputs> terms[kPreparedTiles];
    typename Slices::SharedStorage slice_barriers;
    typename Prepared::SharedStorage term_barriers;
  };

  SOLKERN_DEVICE explicit Gemm(const Params<Epilogue>& p)
      : p_(p.pair),
        lead_(p.lead),
        slices_(shared().slice_barriers, slices_params(), PairShape()),
        prepared_(shared().term_barriers, prepared_params()) {}

  static SOLKERN_DEVICE bool multiplies() { return thread_index() >= kWarpgroup; }

  SOLKERN_DEVICE void fetch() {
    fetch_own_tiles<kColumns>(p_, slices_, [&](const SliceToFetch& slice) {
      constexpr uint16_t kBothBlocks = 0b11;
      Stage& to = shared().stages[slice.stage];
      cute::SM90_TMA_LOAD::copy(&p_.x, slice.barrier, kUsualCaching, to.x, slice.input,
                                slice.x_row);
      cute::SM90_TMA_LOAD_MULTICAST::copy(slice.weight, slice.barrier, kBothBlocks, kUsualCaching,
                                          to.weight[rank_in_pair() * kColumns / 2], slice.input, 0,
                                          0, 0, slice.weight_group);
    });
  }

  SOLKERN_DEVICE void prepare() {
    auto writing = cutlass::make_producer_start_state<Prepared>();
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      prepared_.producer_acquire(writing);
      shared().terms[writing.index()].template prepare<kPreparingThreads>(
          p_.gemm, corner_of(place), thread_index() - kWarpSize);
      prepared_.producer_commit(writing);
      ++writing;
    });
  }

  SOLKERN_DEVICE void multiply_and_finish() {
    const int warp_row = (warp_index() - kWarpgroup / kWarpSize) * kFragment;
    typename Slices::PipelineState slice;
    typename Prepared::PipelineState terms;
    for_each_own_tile(p_.gemm, [&](const TilePlace& place) {
      float sums[kColumns / 2];
      multiply(sums, place.slices, slice);
      prepared_.consumer_wait(terms);
      const Finish finish(p_.gemm, corner_of(place), shared().terms[terms.index()], warp_row, 0);
      finish([&](int joined, int first) {
        typename Finish::Group group;
        group.for_each([&](float& sum, Place at) {
          sum = sums[((joined * kOutputs + first) / 8 + at.across) * 4 + at.slot * 2 + at.in_pair];
        });
        return group;
      });
      prepared_.consumer_release(terms);
      ++terms;
    });
  }

 private:
  static SOLKERN_DEVICE Shared& shared() { return shared_memory<Shared>(); }

  static SOLKERN_DEVICE Corner corner_of(const TilePlace& place) {
    return {place, first_row_of_block(place), place.column_tile * kOutputs};
  }

  static SOLKERN_DEVICE void meet_other_warpgroup() {
    NamedBarrier<1, kMultiplyingThreads>::sync();
  }

  // Each stage is released while the next one's products run.
  SOLKERN_DEVICE void multiply(float (&sums)[kColumns / 2], int slices,
                               typename Slices::PipelineState& reading) {
    const int warpgroup = cutlass::canonical_warp_group_idx() - 1;
    const uint64_t x = descriptor_of(shared().stages[0].x[warpgroup * kWarpgroupRows]);
    const uint64_t weight = descriptor_of(shared().stages[0].weight);
    const int lead = warpgroup == 0 ? min(lead_, slices) : 0;
    if (warpgroup == 1 && lead_ > 0) meet_other_warpgroup();
    auto previous = reading;
    int slice = 0;
    pin(sums);
#pragma unroll 1
    do {
      slices_.consumer_wait(reading);
      cute::warpgroup_arrive();
      SOLKERN_UNROLL
      for (int step = 0; step < kSlice / kFragment; ++step) {
        const uint32_t offset = descriptor_offset<Stage>(reading.index(), step);
        multiply_step<kType>(sums, advanced(x, offset), advanced(weight, offset),
                             slice > 0 || step > 0);
      }
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
      if (slice > 0) slices_.consumer_release(previous);
      previous = reading;
      ++reading;
      if (++slice == lead) meet_other_warpgroup();
    } while (slice < slices);
    cute::warpgroup_wait<0>();
    pin(sums);
    slices_.consumer_release(previous);
  }

  static SOLKERN_DEVICE typename Slices::Params slices_params() {
    using Role = typename Slices::ThreadCategory;
    return {.transaction_bytes = sizeof(Stage),
            .role = multiplies() ? Role::Consumer : Role::Producer,
            .is_leader = thread_index() == 0,
            .num_consumers = kMultiplyingThreads};
  }

  static SOLKERN_DEVICE typename Prepared::Params prepared_params() {
    using Role = typename Prepared::ThreadCategory;
    return {.role = multiplies() ? Role::Consumer : Role::Producer,
            .producer_arv_count = kPreparingThreads,
            .consumer_arv_count = kMultiplyingThreads};
  }

  const PairGemmParams<Epilogue>& p_;
  int lead_;
  Slices slices_;
  Prepared prepared_;
};

template <class Block, class Epilogue>
__global__ void __maxnreg__(kRegisters) gemm_sm90(const __grid_constant__ Params<Epilogue> p) {
  if (thread_index() == 0) prefetch_maps(p.pair);
  Block block(p);
  cute::cluster_sync();
  follow_earlier_launch();
  if (block.multiplies()) {
    cutlass::arch::warpgroup_reg_alloc<kRegistersToMultiply>();
    block.multiply_and_finish();
  } else {
    cutlass::arch::warpgroup_reg_dealloc<kRegistersToFetch>();
    if (warp_index() > 0) {
      block.prepare();
    } else if (lane_index() == 0) {
      block.fetch();
    }
  }
}

template <int kColumns, int kStages, class Epilogue>
struct PairKernel {
  static constexpr GemmTile kTile = {
      .rows = 2 * kBlockRows, .columns = kColumns, .blocks = 2, .sums_in_cycle = 32};

  static bool serves(const DeviceInfo& device, const GemmCall<Epilogue>& call) {
    return device.architecture == "sm_90" && can_be_mapped(call);
  }

  static void launch(const LaunchPlan& plan, const GemmCall<Epilogue>& call,
                     const GemmTiling& tiling) {
    // The rest of the ring is for slices on their way.
    const int lead = plan.choose(kWarpgroupTurnsSetting, 1) == 1 ? kStages / 2 : 0;
    if (!plan.launches()) return;
    const auto kernel = for_16_bit_type(call.dtype, []<DType kType>() {
      using Block = Gemm<kType, kColumns, kStages, Epilogue>;
      static_assert(sizeof(typename Block::Shared) <= kMostSharedBytes);
      return Kernel<Params<Epilogue>>{gemm_sm90<Block, Epilogue>, kThreads,
                                      sizeof(typename Block::Shared), kTile.blocks};
    });
    plan.launch(kernel, blocks_of_pairs(plan.device(), tiling), {pair_params(call, tiling), lead});
  }
};

}  // namespace solkern::cuda::wgmma

namespace solkern::cuda {

template <class Epilogue>
auto register_wgmma(GemmKernels<Epilogue>& set) {
  return std::array{register_gemm<wgmma::PairKernel<128, 6, Epilogue>>(set, "wgmma128"),
                    register_gemm<wgmma::PairKernel<256, 4, Epilogue>>(set, "wgmma256")};
}

}  // namespace solkern::cuda
