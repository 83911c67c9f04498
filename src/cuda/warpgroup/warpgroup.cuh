// Asynchronous products of 64 rows, written once for wgmma (sm_90a) and tcgen05 (sm_100a). A file
// that includes this is listed under WARPGROUP, and its kernels serve GPUs that has_warpgroups().
//
//   Warpgroup::set_up(shared.groups);           // All threads. It ends with __syncthreads.
//   follow_earlier_launch();                    // Not before: the next launch could take all
//                                               // tensor memory, and wait for this one for ever.
//   Warpgroup group(shared.groups, index);      // Those that multiply, from here on.
//   Sums<64> scores(group.place(0));            // Columns 0 to 63 of the group's tensor memory.
//   LeftOperand<64> weights(group.place(64));   // It takes half as many, 64 to 95.
//   Sums<128> output(group.place(96));
//   group.start(set_to_product<kType, 128>(scores, from(queries), from(keys)));
//   group.wait(scores);
//   weights.write(rounded<kType>(softmax(scores.read())));
//   group.start(add_product_to<kType, 64>(output, weights, transposed(values)));
//   group.wait(output, weights);
//   group.tear_down(shared.groups);             // Every group that the storage counts.
//
// Each warp has 16 rows of all Sums and LeftOperands, as mma.sync would hold them. Sums start
// undefined, and are 8, 16, 32, 64, 96, 128, 192 or 256 columns wide where a product takes them.
// read<count>(first) and write(tile, first) move some columns, and
// LeftOperand::write<count>(source, first) takes any operand of register_tiles.cuh. On Hopper these
// are registers, so `first` must be a constant once loops are unrolled. On Blackwell each is a trip
// to tensor memory.
//
// start(products...) is one batch, whose products run in order. wait<pending>(held...) waits for
// all but that many batches, and names the Sums and LeftOperands that may then be used again. The
// whole warpgroup calls both.
#pragma once

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
#include "cuda/warpgroup/blackwell.cuh"
#else
#include "cuda/warpgroup/hopper.cuh"
#endif

namespace solkern::cuda {

// Some columns of Sums, as a product's target, or of a LeftOperand, as its operand.
template <int kFirst, int kCount, template <int> class Whole, int kColumns>
SOLKERN_DEVICE ColumnsOf<Whole<kColumns>, kFirst, kCount> columns_of(Whole<kColumns>& whole) {
  static_assert(kFirst % 8 == 0 && kFirst + kCount <= kColumns);
  return {whole};
}

template <template <int> class Whole, int kColumns>
SOLKERN_DEVICE auto product_argument(Whole<kColumns>& whole) {
  return columns_of<0, kColumns>(whole);
}

template <class Whole, int kFirst, int kCount>
SOLKERN_DEVICE auto product_argument(const ColumnsOf<Whole, kFirst, kCount>& columns) {
  return columns;
}

template <class Tile, bool kIsTransposed>
SOLKERN_DEVICE auto product_argument(const TileOperand<Tile, kIsTransposed>& operand) {
  return operand;
}

// sums += a·bᵀ over kDepth columns of each, or sums = a·bᵀ unless `adds`. b is from() or
// transposed() of an AlignedTile, and so is a, unless it is a LeftOperand.
template <DType kType, int kDepth, class Target, class Left, class Right>
SOLKERN_DEVICE auto add_product_to(Target&& sums, Left&& a, const Right& b, bool adds = true) {
  return Product<kType, kDepth, decltype(product_argument(sums)), decltype(product_argument(a)),
                 Right>{product_argument(sums), product_argument(a), b, adds};
}

template <DType kType, int kDepth, class Target, class Left, class Right>
SOLKERN_DEVICE auto set_to_product(Target&& sums, Left&& a, const Right& b) {
  return add_product_to<kType, kDepth>(sums, a, b, false);
}

// Calls change(tile, first) on the sums' columns, kPiece at a time, and keeps what it leaves.
template <int kPiece = 64, int kColumns, class Change>
SOLKERN_DEVICE void update(Sums<kColumns>& sums, Change change) {
  constexpr int kCount = kPiece < kColumns ? kPiece : kColumns;
  static_assert(kColumns % kCount == 0);
  SOLKERN_UNROLL
  for (int first = 0; first < kColumns; first += kCount) {
    Accumulator<kFragment, kCount> tile = sums.template read<kCount>(first);
    change(tile, first);
    sums.write(tile, first);
  }
}

}  // namespace solkern::cuda
