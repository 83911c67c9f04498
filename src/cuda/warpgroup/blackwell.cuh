// warpgroup.cuh on tcgen05. Sums and left operands are columns of tensor memory.
//
// A product of 64 rows uses 16 of the 32 lanes that each warp can reach. So even warpgroups take
// the lower 16 and odd ones the upper, and each pair shares its columns. The group's first warp
// starts the products, once a barrier shows that all four have finished with their operands.
#pragma once

#include <bit>

#include "cuda/ptx/tensor_memory.cuh"
#include "cuda/warpgroup/base.cuh"
#include "cuda/warpgroup/shared_operand.cuh"
// These must follow CUTLASS's basic declarations.
#include <cute/arch/copy_sm100.hpp>
#include <cute/arch/mma_sm100_umma.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>

namespace solkern::cuda {

inline constexpr bool kHasTensorMemory = true;

namespace tcgen05 {

using Major = cute::UMMA::Major;

template <class Operand>
inline constexpr Major kMajorOf = SharedOperand<Operand>::kIsTransposed ? Major::MN : Major::K;

template <class Operand>
SOLKERN_DEVICE uint64_t descriptor_of(const Operand& operand, int k) {
  using Layout = cute::UMMA::LayoutType;
  constexpr Layout kLayout =
      SharedOperand<Operand>::kSwizzleBytes == 128 ? Layout::SWIZZLE_128B : Layout::SWIZZLE_64B;
  constexpr uint32_t kVersion = 1 << 14;
  return SharedOperand<Operand>::descriptor(operand, k,
                                            static_cast<uint32_t>(kLayout) << 29 | kVersion);
}

// Calls move(address, registers...) for each piece of kPiece columns of the tile.
template <int kPiece, int kColumns, class Move>
SOLKERN_DEVICE void for_each_piece(Accumulator<kFragment, kColumns>& tile, uint32_t place,
                                   Move move) {
  SOLKERN_UNROLL
  for (int first = 0; first < kColumns; first += kPiece) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      move(place + first,
           reinterpret_cast<uint32_t&>(tile.values[0][first / 8 + kIndex / 4][kIndex % 4])...);
    }
    (std::make_index_sequence<kPiece / 2>());
  }
}

}  // namespace tcgen05

template <int kColumns>
class Sums {
 public:
  SOLKERN_DEVICE explicit Sums(uint32_t place) : place_(place) {}

  template <int kCount = kColumns>
  SOLKERN_DEVICE Accumulator<kFragment, kCount> read(int first = 0) const {
    using namespace cute::SM100::TMEM::LOAD;
    constexpr int kPiece = kCount % 32 == 0 ? 32 : 8;
    using Load =
        std::conditional_t<kPiece == 32, SM100_TMEM_LOAD_16dp256b4x, SM100_TMEM_LOAD_16dp256b1x>;
    Accumulator<kFragment, kCount> tile;
    tcgen05::for_each_piece<kPiece>(tile, place_ + first, [](uint32_t address, auto&... words) {
      Load::copy(address, words...);
    });
    cutlass::arch::fence_view_async_tmem_load();
    return tile;
  }

  template <int kCount>
  SOLKERN_DEVICE void write(Accumulator<kFragment, kCount> tile, int first = 0) {
    using namespace cute::SM100::TMEM::STORE;
    constexpr int kPiece = kCount % 32 == 0 ? 32 : 8;
    using Store =
        std::conditional_t<kPiece == 32, SM100_TMEM_STORE_16dp256b4x, SM100_TMEM_STORE_16dp256b1x>;
    tcgen05::for_each_piece<kPiece>(tile, place_ + first, [](uint32_t address, auto&... words) {
      Store::copy(words..., address);
    });
    cutlass::arch::fence_view_async_tmem_store();
  }

 private:
  friend class Warpgroup;

  uint32_t place_;
};

// Each column of tensor memory holds two of its columns.
template <int kColumns>
class LeftOperand {
 public:
  SOLKERN_DEVICE explicit LeftOperand(uint32_t place) : place_(place) {}

  template <int kCount = kColumns, class Source>
  SOLKERN_DEVICE void write(const Source& source, int first = 0) {
    SOLKERN_UNROLL
    for (int column = 0; column < kCount; column += kFragment) {
      const Fragment fragment = source.template fragment<Side::left>(0, column);
      const auto& squares = fragment.squares;
      cute::SM100::TMEM::STORE::SM100_TMEM_STORE_16dp128b2x::copy(squares[0][0], squares[1][0],
                                                                  squares[0][1], squares[1][1],
                                                                  place_ + (first + column) / 2);
    }
    cutlass::arch::fence_view_async_tmem_store();
  }

 private:
  friend class Warpgroup;

  uint32_t place_;
};

class Warpgroup : public WarpgroupThreads {
 public:
  template <int kGroups, int kColumns>
  static SOLKERN_DEVICE void set_up(WarpgroupStorage<kGroups, kColumns>& storage) {
    if (thread_index() < kGroups * kMostPendingBatches) {
      storage
          .batch_ended[thread_index() / kMostPendingBatches][thread_index() % kMostPendingBatches]
          .init(1);
    }
    __syncwarp();
    if (uniform_warp_index() == 0) {
      cute::TMEM::Allocator1Sm allocator;
      allocator.allocate(allocated_columns(kGroups, kColumns), &storage.tensor_memory);
      allocator.release_allocation_lock();
    }
    cutlass::arch::fence_barrier_init();
    order_tensor_memory_before_signalling();
    __syncthreads();
    order_tensor_memory_after_waiting();
  }

  template <int kGroups, int kColumns>
  SOLKERN_DEVICE Warpgroup(WarpgroupStorage<kGroups, kColumns>& storage, int index)
      : WarpgroupThreads(index),
        batch_ended_(storage.batch_ended[index]),
        own_warp_(uniform_warp_index() % kWarpgroupWarps),
        tensor_memory_(__shfl_sync(kAllLanes, storage.tensor_memory, 0) +
                       tensor_memory_offset(first_row_in_pair(), index / 2 * kColumns)) {
    static_assert(allocated_columns(kGroups, kColumns) <= 512 && kColumns % 8 == 0);
  }

  SOLKERN_DEVICE uint32_t place(int column) const { return tensor_memory_ + column; }

  template <class... Products>
  SOLKERN_DEVICE void start(const Products&... products) {
    start_for<1>(products...);
  }

  // Groups 2i and 2i + 1 both call this, and start products of 128 rows together, which have twice
  // the rate. A left operand in shared memory has 128 rows, and each warp has the 16 from
  // first_row_in_pair() on. A pair takes its even group's named barrier, so its groups use neither
  // start() nor sync().
  template <class... Products>
  SOLKERN_DEVICE void start_as_pair(const Products&... products) {
    start_for<2>(products...);
  }

  SOLKERN_DEVICE int first_row_in_pair() const {
    return own_warp_ * kWarpSize + index() % 2 * kFragment;
  }

  // Before the first batch, the count wraps to a phase that a fresh barrier takes to have ended.
  template <int kPending = 0, class... Held>
  SOLKERN_DEVICE void wait(Held&... /*held*/) {
    static_assert(kPending < kMostPendingBatches);
    const uint32_t batch = started_ - 1 - kPending;
    batch_ended_[batch % kMostPendingBatches].wait(batch / kMostPendingBatches % 2);
    __syncwarp();
    order_tensor_memory_after_waiting();
  }

  template <int kGroups, int kColumns>
  SOLKERN_DEVICE void tear_down(WarpgroupStorage<kGroups, kColumns>& storage) {
    order_tensor_memory_before_signalling();
    sync_at_barrier<kGroups * kWarpgroupThreads>(kLastBarrier - kGroups);
    order_tensor_memory_after_waiting();
    if (index() == 0 && own_warp_ == 0)
      cute::TMEM::Allocator1Sm().free(storage.tensor_memory, allocated_columns(kGroups, kColumns));
  }

 private:
  static constexpr int allocated_columns(int groups, int columns) {
    return static_cast<int>(std::bit_ceil<unsigned>(std::max(32, (groups + 1) / 2 * columns)));
  }

  template <int kGroups, class... Products>
  SOLKERN_DEVICE void start_for(const Products&... products) {
    const int first_group = index() & -kGroups;
    order_tensor_memory_before_signalling();
    sync_at_barrier<kGroups * kWarpgroupThreads>(kLastBarrier - first_group);
    if (own_warp_ == 0 && index() == first_group) {
      order_tensor_memory_after_waiting();
      (multiply<kGroups * kWarpgroupRows>(products), ...);
      SOLKERN_UNROLL
      for (int group = 0; group < kGroups; ++group) {
        cutlass::arch::umma_arrive(reinterpret_cast<const uint64_t*>(
            &batch_ended_[group * kMostPendingBatches + started_ % kMostPendingBatches]));
      }
    }
    ++started_;
  }

  template <int kRows, DType kType, int kDepth, class Whole, int kFirst, int kCount, class Left,
            class Right>
  static SOLKERN_DEVICE void multiply(
      const Product<kType, kDepth, ColumnsOf<Whole, kFirst, kCount>, Left, Right>& product) {
    using T = std::conditional_t<kType == DType::bfloat16, cutlass::bfloat16_t, cutlass::half_t>;
    SOLKERN_UNROLL
    for (int k = 0; k < kDepth; k += kFragment) {
      step<T, kRows, kCount, tcgen05::kMajorOf<Right>>(
          product.a, k, tcgen05::descriptor_of(product.b, k), product.target.whole.place_ + kFirst,
          product.adds || k > 0);
    }
  }

  template <class T, int kRows, int kCount, tcgen05::Major kB, class Tile, bool kIsTransposed>
  static SOLKERN_DEVICE void step(const TileOperand<Tile, kIsTransposed>& a, int k, uint64_t b,
                                  uint32_t sums, bool adds) {
    constexpr tcgen05::Major kA = tcgen05::kMajorOf<TileOperand<Tile, kIsTransposed>>;
    cute::SM100_MMA_F16BF16_SS<T, T, float, kRows, kCount, kA, kB>::fma(
        tcgen05::descriptor_of(a, k), b, sums, adds,
        cute::UMMA::make_runtime_instr_desc<T, T, float, kRows, kCount, kA, kB>());
  }

  template <class T, int kRows, int kCount, tcgen05::Major kB, class Whole, int kFirst, int kDepth>
  static SOLKERN_DEVICE void step(const ColumnsOf<Whole, kFirst, kDepth>& a, int k, uint64_t b,
                                  uint32_t sums, bool adds) {
    constexpr tcgen05::Major kA = tcgen05::Major::K;
    cute::SM100_MMA_F16BF16_TS<T, T, float, kRows, kCount, kA, kB>::fma(
        a.whole.place_ + (kFirst + k) / 2, b, sums, adds,
        cute::UMMA::make_runtime_instr_desc<T, T, float, kRows, kCount, kA, kB>());
  }

  const cutlass::arch::ClusterBarrier* batch_ended_;
  int own_warp_;
  // Where this warp's rows start. Products need the first warp's, and that warp starts them.
  uint32_t tensor_memory_;
  uint32_t started_ = 0;
};

}  // namespace solkern::cuda
