// warpgroup.cuh on wgmma. Sums and left operands are registers.
#pragma once

#include "cuda/warpgroup/base.cuh"
#include "cuda/warpgroup/shared_operand.cuh"
// These must follow CUTLASS's basic declarations.
#include <cute/arch/mma_sm90_desc.hpp>
#include <cute/arch/mma_sm90_gmma.hpp>

namespace solkern::cuda {

inline constexpr bool kHasTensorMemory = false;

namespace wgmma {

using Major = cute::SM90::GMMA::Major;

// CuTe's instruction for each width, with its left operand in shared memory or in registers.
template <DType kType, int kColumns>
struct Instructions;

#define SOLKERN_WGMMA_OF_TYPE(type, name, columns)                                              \
  template <>                                                                                   \
  struct Instructions<DType::type, columns> {                                                   \
    template <Major kA, Major kB>                                                               \
    using FromShared = cute::SM90::GMMA::MMA_64x##columns##x16_F32##name##_SS<kA, kB>;          \
    template <Major kB>                                                                         \
    using FromRegisters = cute::SM90::GMMA::MMA_64x##columns##x16_F32##name##_RS<Major::K, kB>; \
  };
#define SOLKERN_WGMMA(columns)                    \
  SOLKERN_WGMMA_OF_TYPE(float16, F16F16, columns) \
  SOLKERN_WGMMA_OF_TYPE(bfloat16, BF16BF16, columns)
SOLKERN_WGMMA(8)
SOLKERN_WGMMA(16)
SOLKERN_WGMMA(32)
SOLKERN_WGMMA(64)
SOLKERN_WGMMA(96)
SOLKERN_WGMMA(128)
SOLKERN_WGMMA(192)
SOLKERN_WGMMA(256)
#undef SOLKERN_WGMMA
#undef SOLKERN_WGMMA_OF_TYPE

template <class Operand>
inline constexpr Major kMajorOf = SharedOperand<Operand>::kIsTransposed ? Major::MN : Major::K;

template <class Operand>
SOLKERN_DEVICE uint64_t descriptor_of(const Operand& operand, int k) {
  using Layout = cute::SM90::GMMA::LayoutType;
  constexpr Layout kLayout =
      SharedOperand<Operand>::kSwizzleBytes == 128 ? Layout::B128 : Layout::B64;
  return SharedOperand<Operand>::descriptor(operand, k, static_cast<uint32_t>(kLayout) << 30);
}

}  // namespace wgmma

template <int kColumns>
class Sums {
 public:
  SOLKERN_DEVICE explicit Sums(uint32_t /*place*/) {}

  template <int kCount = kColumns>
  SOLKERN_DEVICE Accumulator<kFragment, kCount> read(int first = 0) const {
    Accumulator<kFragment, kCount> tile;
    tile.for_each([&](float& value, Place at) { value = values_[index_of(first, at)]; });
    return tile;
  }

  template <int kCount>
  SOLKERN_DEVICE void write(Accumulator<kFragment, kCount> tile, int first = 0) {
    tile.for_each([&](float value, Place at) {
      values_[index_of(first, at)] = value;
      cute::warpgroup_fence_operand(values_[index_of(first, at)]);
    });
  }

  // Keeps the compiler from moving a use of the registers across this point.
  SOLKERN_DEVICE void pin() {
    SOLKERN_UNROLL
    for (float& value : values_) cute::warpgroup_fence_operand(value);
  }

 private:
  friend class Warpgroup;

  static SOLKERN_DEVICE int index_of(int first, Place at) {
    return (first / 8 + at.across) * 4 + at.slot * 2 + at.in_pair;
  }

  float values_[kColumns / 2];
};

template <int kColumns>
class LeftOperand {
 public:
  SOLKERN_DEVICE explicit LeftOperand(uint32_t /*place*/) {}

  template <int kCount = kColumns, class Source>
  SOLKERN_DEVICE void write(const Source& source, int first = 0) {
    SOLKERN_UNROLL
    for (int column = 0; column < kCount; column += kFragment) {
      Fragment& fragment = fragments_[(first + column) / kFragment];
      fragment = source.template fragment<Side::left>(0, column);
      pin(fragment);
    }
  }

  SOLKERN_DEVICE void pin() {
    SOLKERN_UNROLL
    for (Fragment& fragment : fragments_) pin(fragment);
  }

 private:
  friend class Warpgroup;

  static SOLKERN_DEVICE void pin(Fragment& fragment) {
    SOLKERN_UNROLL
    for (int i = 0; i < 4; ++i) cute::warpgroup_fence_operand(fragment.squares[i / 2][i % 2]);
  }

  Fragment fragments_[kColumns / kFragment];
};

class Warpgroup : public WarpgroupThreads {
 public:
  template <class Storage>
  static SOLKERN_DEVICE void set_up(Storage& /*storage*/) {
    cutlass::arch::fence_barrier_init();
    __syncthreads();
  }

  template <class Storage>
  SOLKERN_DEVICE Warpgroup(Storage& /*storage*/, int index) : WarpgroupThreads(index) {}

  SOLKERN_DEVICE uint32_t place(int /*column*/) const { return 0; }

  template <class... Products>
  SOLKERN_DEVICE void start(const Products&... products) {
    (products.target.whole.pin(), ...);
    cute::warpgroup_arrive();
    (multiply(products), ...);
    cute::warpgroup_commit_batch();
  }

  template <int kPending = 0, class... Held>
  SOLKERN_DEVICE void wait(Held&... held) {
    cute::warpgroup_wait<kPending>();
    (held.pin(), ...);
  }

  template <class Storage>
  SOLKERN_DEVICE void tear_down(Storage& /*storage*/) {}

 private:
  template <DType kType, int kDepth, class Whole, int kFirst, int kCount, class Left, class Right>
  static SOLKERN_DEVICE void multiply(
      const Product<kType, kDepth, ColumnsOf<Whole, kFirst, kCount>, Left, Right>& product) {
    using cute::SM90::GMMA::ScaleOut;
    float* sums = product.target.whole.values_ + kFirst / 2;
    SOLKERN_UNROLL
    for (int k = 0; k < kDepth; k += kFragment) {
      const ScaleOut adds = product.adds || k > 0 ? ScaleOut::One : ScaleOut::Zero;
      [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        step<wgmma::Instructions<kType, kCount>, wgmma::kMajorOf<Right>>(
            product.a, k, wgmma::descriptor_of(product.b, k), sums[kIndex]..., adds);
      }
      (std::make_index_sequence<kCount / 2>());
    }
  }

  template <class Instructions, wgmma::Major kB, class Tile, bool kIsTransposed, class... Rest>
  static SOLKERN_DEVICE void step(const TileOperand<Tile, kIsTransposed>& a, int k,
                                  Rest&&... rest) {
    constexpr wgmma::Major kA = wgmma::kMajorOf<TileOperand<Tile, kIsTransposed>>;
    Instructions::template FromShared<kA, kB>::fma(wgmma::descriptor_of(a, k), rest...);
  }

  template <class Instructions, wgmma::Major kB, class Whole, int kFirst, int kCount, class... Rest>
  static SOLKERN_DEVICE void step(const ColumnsOf<Whole, kFirst, kCount>& a, int k,
                                  Rest&&... rest) {
    const auto& squares = a.whole.fragments_[(kFirst + k) / kFragment].squares;
    Instructions::template FromRegisters<kB>::fma(squares[0][0], squares[1][0], squares[0][1],
                                                  squares[1][1], rest...);
  }
};

}  // namespace solkern::cuda
