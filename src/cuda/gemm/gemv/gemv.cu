// epilogue(x·weightᵀ) for at most 16 rows of x, where reading the weight is all that takes time.
//
// Each multiprocessor has one block, with an equal share of the outputs, which it takes 64 weight
// rows at a time. Both operands stream through one ring in shared memory, in pieces of 16 rows by
// 1,024 bytes: a piece of x, the pieces of the weight that meet it, and then the next inputs. The
// ring runs on from tile to tile. Each of eight warps multiplies its own 128 bytes of
// every row with mma.sync, and at the end of a tile the warps' sums are added in a fixed order.
//
// The operands may also be float32. Those are split in registers into two bfloat16 terms, which
// have float32's range and more than TF32's bits, so they need no scales and no guard.
#include "cuda/gemm/epilogues.cuh"
#include "cuda/gemm/gemv/stream.cuh"
#include "cuda/gemm/kernels.h"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/tile/raw_elements.cuh"

namespace solkern::cuda::gemv {
namespace {

// Each warp's sums of one piece, and the terms of the piece's weight rows.
struct PieceSums {
  SOLKERN_DEVICE void store(const FloatFragment& own) {
    SOLKERN_UNROLL
    for (int square = 0; square < 4; ++square) {
      const int down = square % 2;
      const int across = square / 2;
      const float* pair = own.pair(down, across);
      float* to = at(warp_index(), 8 * down + lane_row(), 8 * across + lane_column());
      *reinterpret_cast<float2*>(to) = {pair[0], pair[1]};
    }
  }

  // The layer's outputs from this column of the piece on.
  template <int kRun>
  SOLKERN_DEVICE Run<kRun> outputs(int row, int column, float x_scale) {
    Run<kRun> total = Run<kRun>::all(0);
    SOLKERN_UNROLL
    for (int warp = 0; warp < kWarps; ++warp) {
      SOLKERN_UNROLL
      for (int first = 0; first < kRun; first += 4) {
        const auto four = Run<4>::load(at(warp, row, column + first), DType::float32, 0);
        SOLKERN_UNROLL
        for (int i = 0; i < 4; ++i) total[first + i] += four[i];
      }
    }
    return layer_outputs(total, x_scale, Run<kRun>::load(scales, DType::float32, column),
                         Run<kRun>::load(biases, DType::float32, column));
  }

  // Odd groups of four columns have their rows permuted, so that a store meets no bank conflict.
  SOLKERN_DEVICE float* at(int warp, unsigned row, unsigned column) {
    return sums[warp][column / 4][row ^ (column & 4)] + column % 4;
  }

  alignas(16) float sums[kWarps][kFragment / 4][kGemvRows][4];
  float scales[kFragment];
  float biases[kFragment];
  float padding[kFragment];  // A warp stores the terms of two pieces at once.
};

// Takes a tile through its epilogue. A thread loads the terms of one weight row, and finishes one
// run of one row of x. It is made before the tile's products, which hide its loads.
template <DType kType, class Epilogue>
class TileEpilogue {
  using Own = Share<kType, Epilogue>;
  using Steps = EpilogueSteps<Epilogue, kType>;
  static constexpr int kRun = Epilogue::kRun;

 public:
  static SOLKERN_DEVICE RowTerms own_row_terms(const GemmParams<Epilogue>& p, const Own& share) {
    if (row() >= p.rows) return {};
    return row_terms(p, share.place.layer, row(), share.outputs.begin + run() == 0);
  }

  SOLKERN_DEVICE TileEpilogue(const GemmParams<Epilogue>& p, const Own& share, int tile)
      : steps_(p.epilogue, share.place.layer),
        outputs_(min(Own::kOutputsInTile, share.outputs.end - tile)),
        at_{share.place.split * p.rows + row(), tile + run()},
        has_run_(row() < p.rows && run() < outputs_) {
    const Layer& layer = p.epilogue.layers[share.place.layer + Own::joined_of(column())];
    const int output = tile + weight_row();
    scale_ = has_weight_row() ? scale_of(layer.weight, output) : 1;
    bias_ = RawFloat::load_if(has_weight_row() && layer.bias.data != nullptr, layer.bias, output);
    if (has_run_) steps_.read(input_, [&](int) { return at_; });
  }

  SOLKERN_DEVICE bool has_piece(int piece) const { return piece * Own::kOutputsInPiece < outputs_; }

  // The whole block calls it. The barriers of the next tile's pieces protect what it stores.
  SOLKERN_DEVICE void finish(const FloatFragment (&sums)[kPiecesInTile], const RowTerms& terms,
                             PieceSums* stored) const {
    SOLKERN_UNROLL
    for (int piece = 0; piece < kPiecesInTile; ++piece) {
      if (has_piece(piece)) stored[piece].store(sums[piece]);
    }
    if (has_weight_row()) {
      stored[thread_index() / kFragment].scales[column()] = scale_;
      stored[thread_index() / kFragment].biases[column()] = bias_.value();
    }
    __syncthreads();
    if (!has_run_) return;
    Run<kRun> outputs[Epilogue::kJoined];
    SOLKERN_UNROLL
    for (int joined = 0; joined < Epilogue::kJoined; ++joined) {
      outputs[joined] = stored[run() / Own::kOutputsInPiece].template outputs<kRun>(
          row(), joined * Own::kOutputsInPiece + run() % Own::kOutputsInPiece, terms.x_scale);
    }
    steps_.finish(at_, terms, input_[0], outputs);
  }

 private:
  static SOLKERN_DEVICE int row() { return static_cast<int>(threadIdx.x % kGemvRows); }
  // These two are outputs, counted from the tile's first.
  static SOLKERN_DEVICE int run() { return static_cast<int>(threadIdx.x / kGemvRows * kRun); }
  static SOLKERN_DEVICE int weight_row() {
    return thread_index() / kFragment * Own::kOutputsInPiece + column() % Own::kOutputsInPiece;
  }
  // The weight row's place in its piece.
  static SOLKERN_DEVICE int column() { return static_cast<int>(threadIdx.x % kFragment); }
  SOLKERN_DEVICE bool has_weight_row() const { return weight_row() < outputs_; }

  Steps steps_;
  int outputs_;
  Element at_;
  bool has_run_;
  float scale_;
  RawFloat bias_;
  typename Steps::Input input_[1];
};

// Two blocks' registers fit on a multiprocessor, so a small layer's can wait beside the one before.
template <DType kType, class Epilogue>
__global__ void __launch_bounds__(kThreads, 2) gemv(const __grid_constant__ Params<Epilogue> p) {
  using Own = Share<kType, Epilogue>;
  using Finish = TileEpilogue<kType, Epilogue>;
  const Own share(p);
  Stream<kType, Epilogue> stream(p, share);
  if constexpr (kIsHopperOrLater) stream.prefetch_first_weights();
  follow_earlier_launch();
  stream.start();
  const RowTerms terms = Finish::own_row_terms(p.gemm, share);
  auto* const stored = reinterpret_cast<PieceSums*>(&shared_memory<Piece>() + p.used_stages);

#pragma unroll 1
  for (int tile = share.outputs.begin; tile < share.outputs.end; tile += Own::kOutputsInTile) {
    const Finish epilogue(p.gemm, share, tile);
    FloatFragment sums[kPiecesInTile];
#pragma unroll 1
    for (int input = share.inputs.begin; input < share.inputs.end; input += Own::kInputsInPiece) {
      const bool warp_has_inputs =
          input + Own::kInputsInPiece / kWarps * warp_index() < share.inputs.end;
      const PartOperand<kType> x = stream.template next<Side::left>();
      SOLKERN_UNROLL
      for (int i = 0; i < kPiecesInTile; ++i) {
        if (!epilogue.has_piece(i)) break;
        const PartOperand<kType> weight = stream.template next<Side::right>();
        if (warp_has_inputs) x.multiply_into(sums[i], weight);
      }
    }
    epilogue.finish(sums, terms, stored);
  }
}

const Setting kStagesSetting("gemv_stages", {"4", "8", "12"}, Bits::same);

template <DType kType, class Epilogue>
void launch_for_type(const LaunchPlan& plan, const GemmCall<Epilogue>& call,
                     const GemmTiling& tiling) {
  const int64_t columns = tiling.tile.columns;
  const int64_t inputs = std::min(tiling.slices_in_split * kSlice, call.shape.inputs);
  const int64_t weight_pieces = ceil_div(columns, kFragment);
  const int64_t pieces = ceil_div(inputs, Share<kType, Epilogue>::kInputsInPiece) *
                         (weight_pieces + ceil_div(columns, kGemvTileColumns));
  const auto used = [&](int stages) { return static_cast<int>(std::min<int64_t>(stages, pieces)); };
  const auto shared_bytes = [&](int stages) {
    return static_cast<int>(used(stages) * sizeof(Piece) +
                            std::min<int64_t>(weight_pieces, kPiecesInTile) * sizeof(PieceSums));
  };
  Options usable;
  size_t deepest = 0;
  for (size_t option = 0; option < kStages.size(); ++option) {
    if (plan.device().blocks_that_fit(shared_bytes(kStages.at(option))) > 0)
      usable.set(deepest = option);
  }
  const int stages = kStages.at(plan.choose(kStagesSetting, deepest, usable));
  plan.launch(Kernel<Params<Epilogue>>{gemv<kType, Epilogue>, kThreads, shared_bytes(stages)},
              tiling.tiles(),
              {.gemm = call.params(tiling),
               .outputs_in_share = static_cast<int>(columns / Epilogue::kJoined),
               .stages = stages,
               .used_stages = used(stages)});
}

template <class Epilogue>
struct GemvKernel {
  static constexpr GemmTile kTile = {.rows = kGemvRows,
                                     .columns = Epilogue::kJoined * Epilogue::kRun,
                                     .blocks = 1,
                                     .sums_in_cycle = 16,
                                     .is_gemv = true};
  // Attention reads a projection's results as 16-bit operands.
  static constexpr bool kTakesFloat32 = !std::is_same_v<Epilogue, Projection>;

  static bool serves(const DeviceInfo&, const GemmCall<Epilogue>& call) {
    return call.shape.rows <= kGemvRows && call.shape.inputs > 0 &&
           (kTakesFloat32 || call.dtype != DType::float32);
  }

  static void launch(const LaunchPlan& plan, const GemmCall<Epilogue>& call,
                     const GemmTiling& tiling) {
    if constexpr (kTakesFloat32) {
      if (call.dtype == DType::float32) return launch_for_type<DType::float32>(plan, call, tiling);
    }
    for_16_bit_type(call.dtype, [&]<DType kType>() { launch_for_type<kType>(plan, call, tiling); });
  }
};

const auto kProjection = register_gemm<GemvKernel<Projection>>(projection_kernels, "gemv");
const auto kGated = register_gemm<GemvKernel<Gated>>(gated_kernels, "gemv");
const auto kResidual = register_gemm<GemvKernel<Residual>>(residual_kernels, "gemv");

}  // namespace
}  // namespace solkern::cuda::gemv
